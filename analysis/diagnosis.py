"""Did training work? A score says something about memory only if it did. docs/diagnosis.md explains the rules."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from analysis.cells import CellKey, RandomScore
from analysis.results import Results
from analysis.scale import STANDARD_ERRORS, ScoreRange, chance_error
from analysis.stats.verdicts import ALPHA, p_value

Symptom = Literal["not_learning", "still_improving", "collapsed", "below_floor"]

WORDS: dict[Symptom, str] = {
    "not_learning": "did not learn",
    "still_improving": "was still improving",
    "collapsed": "collapsed in training",
    "below_floor": "scored below the memoryless floor",
}
WORTHWHILE = 0.05  # of the scale; a smaller gap is no finding
PARTS = 8  # into which a run's steps are cut
FEWEST_POINTS = 4
LATE_GAIN, LATE_ERRORS = 0.02, 1.5  # over a run's second half: a share of the scale, and standard errors
LEAST_COLLAPSE = 0.2  # of the scale
EARLY = 0.05  # of a run's steps


class Curve(NamedTuple):
    """One run's training returns."""

    parts: np.ndarray  # the mean return in each equal part of its steps
    error: float  # the standard error of one such mean
    start: float  # its return before it had learnt anything; NaN if its log begins too late to tell


def diagnose(results: Results) -> dict[CellKey, tuple[Symptom, ...]]:
    """The symptoms of each cell that has a score. A healthy one has none."""
    symptoms = {}
    finished = results.seeds[results.seeds.status == "done"].groupby(["arch", "env"]).run_id.agg(list).to_dict()
    has_diverged, imported = (
        set(zip(runs.arch, runs.env, strict=True))
        for runs in map(results.seeds.query, ["status == 'diverged'", "source == 'imported'"])
    )
    for key, scores in results.samples.items():
        own, span = results.baselines[key[1]], results.ranges[key[1]]
        curves = [curve for run_id in finished.get(key, []) if (curve := curve_of(results, run_id))]
        floor = None if results.cells[key].memoryless else results.samples.get((own.floor or "", key[1]))
        highest_start = _low_end_of_logs(results, key[1]) if key in imported else np.inf
        tests: dict[Symptom, bool] = {
            "not_learning": key not in finished
            or is_not_learning(scores, curves, own.random, span, results.episodes, highest_start),
            "still_improving": is_still_improving(curves, scores.mean(), span),
            "collapsed": key in has_diverged or any(has_collapsed(curve, span) for curve in curves),
            "below_floor": floor is not None and is_clearly_above(floor, scores, span),
        }
        symptoms[key] = [symptom for symptom, applies in tests.items() if applies]

    cores = [key for key in symptoms if not results.cells[key].memoryless]
    learnt = {env for arch, env in cores if "not_learning" not in symptoms[arch, env]}
    for key, found in symptoms.items():
        if results.cells[key].memoryless and key[1] in learnt and "not_learning" in found:
            found.remove("not_learning")  # this is what a task that needs memory looks like
    return {key: tuple(found) for key, found in symptoms.items()}


def _low_end_of_logs(results: Results, env: str) -> float:
    """An imported log may begin after the learning, so a flat one shows a failure only down here.

    A floor that no cell beats may have learnt much, and is then no stand-in for chance.
    """
    span = results.ranges[env]
    best = max(scores.mean() for (_, where), scores in results.samples.items() if where == env)
    return span.low if span.normalise(best) > WORTHWHILE else span.least


def is_not_learning(
    scores: np.ndarray,
    curves: Sequence[Curve],
    random: RandomScore | None,
    span: ScoreRange,
    episodes: int,
    highest_start: float,
) -> bool:
    """No better than chance. Where no random policy was played, the start of the curves stands in for one."""
    score, least = scores.mean(), WORTHWHILE * span.width
    if span.declared and span.solves(score):
        return False
    if random is not None:
        return bool(score - random.mean <= max(STANDARD_ERRORS * chance_error(random, episodes * len(scores)), least))
    if not curves:
        return False
    start, error = np.mean([(curve.start, curve.error) for curve in curves], axis=0)
    return bool(score - np.minimum(start, highest_start) <= max(STANDARD_ERRORS * error, least))


def is_still_improving(curves: Sequence[Curve], score: float, span: ScoreRange) -> bool:
    """A line through the second half of the mean curve rises by more than its noise, and has room to rise further."""
    if not curves:
        return False
    late = np.mean([curve.parts[PARTS // 2 :] for curve in curves], axis=0)
    time = (np.arange(len(late)) + 0.5) / len(late) - 0.5  # of each part's middle, from the middle of that half
    rise = time @ late / (time @ time)
    error = np.sqrt(sum(curve.error**2 for curve in curves) / (time @ time)) / len(curves)
    has_room = not span.declared or span.high - max(late[-1], score) > WORTHWHILE * span.width
    return bool(has_room and rise > max(LATE_GAIN * span.width, LATE_ERRORS * error))


def has_collapsed(curve: Curve, span: ScoreRange) -> bool:
    """The run ended by losing over half of what it had gained."""
    best = curve.parts.max()
    gain, loss = best - np.fmin(curve.start, curve.parts[0]), best - curve.parts[-1]
    least = max(LEAST_COLLAPSE * span.width, 2 * STANDARD_ERRORS * curve.error)
    return bool(gain > least and loss > max(least, gain / 2))


def is_clearly_above(higher: np.ndarray, lower: np.ndarray, span: ScoreRange) -> bool:
    """By the verdicts' test, one-sided and with no correction, and by a worthwhile gap."""
    return bool(higher.mean() - lower.mean() > WORTHWHILE * span.width and p_value([higher], [lower]) / 2 <= ALPHA)


def curve_of(results: Results, run_id: str) -> Curve | None:
    rows = results.curve_rows.get(run_id, [])
    columns = (results.curves[name].to_numpy()[rows].astype(float) for name in ("steps", "return_mean", "episodes"))
    return summarise(*columns)


def summarise(steps: np.ndarray, returns: np.ndarray, episodes: np.ndarray) -> Curve | None:
    """None for a curve that is too short to judge."""
    known = np.flatnonzero(np.isfinite(returns))
    if len(known) < FEWEST_POINTS:
        return None
    known = known[np.argsort(steps[known], kind="stable")]
    share, returns, weights = steps[known] / (steps.max() or 1), returns[known], np.fmax(episodes[known], 1)
    part = np.clip(np.ceil(share * PARTS) - 1, 0, PARTS - 1).astype(int)
    filled = np.unique(part)
    means = np.bincount(part, weights * returns)[filled] / np.bincount(part, weights)[filled]
    # Second differences drop the trend. For normal noise their mean size is 1.95 deviations.
    noise = np.abs(np.diff(returns, 2)).mean() / 1.95
    # The first episodes to end are the shortest, which may be the best ones, so the lower of two readings is taken.
    start = min(returns[0], returns[share <= EARLY].mean()) if share[0] <= EARLY else np.nan
    return Curve(np.interp(np.arange(PARTS), filled, means), noise / np.sqrt(len(returns) / PARTS), start)


def blind_cores(results: Results, env: str) -> Iterator[str]:
    """A sentence for each core that could not see far enough back, since a verdict on it is about its settings.

    Where the task's dependency is not known, its episodes in training stand for it.
    """
    for arch in (arch for arch, where in results.samples if where == env):
        info = results.cells[arch, env]
        if info.window == 0:  # it is meant to have no memory
            continue
        needs = f"the task needs {info.dependency} steps of memory"
        if info.dependency and info.window and info.window < info.dependency:
            yield f"{arch} cannot see far enough back: {needs}, and it sees only {info.window}."
        elif info.dependency and not info.window and info.sequence and info.sequence <= info.dependency:
            yield (
                f"{arch} trained on sequences that are too short: {needs}, and its gradient reaches back only "
                f"{info.sequence - 1}."
            )
        elif not info.dependency and info.window and (length := _episode_length(results, arch, env)) > info.window + 1:
            how = "capped at" if "core_options.memory_length" in info.preset else "only"
            yield f"The window of {arch} was {how} {info.window} steps, in episodes of {length}."


def _episode_length(results: Results, arch: str, env: str) -> int:
    """The longest that they became in the typical test run, since they may grow as the policy learns."""
    runs = results.seeds_of(arch, env).run_id
    lengths = results.curves.episode_length.to_numpy()
    longest = [np.nan_to_num(lengths[results.curve_rows[run]]).max() for run in runs if run in results.curve_rows]
    return round(np.median(longest or [0]))
