"""A run as a reader found it, and how its points become a curve and a score."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from analysis.errors import InputError
from analysis.rules import Status, area_under_curve
from analysis.text import listing, one_line

CURVE_COLUMNS = ["steps", "seconds", "episodes", "return_mean", "return_last100"]
RECENT_EPISODES = 100
END_OF_TRAINING = 0.05  # the share of the steps that scores a sample of episodes
FEWEST_IN_A_SAMPLE = 500  # a chart shows, and exports, 500 or more points of a longer series

_MEAN = re.compile(r"mean|avg|average|median|running|moving|smooth|(^|_)(max|min|std|ema|last|rate)(_|$)|reward_reward")
_EVALUATION = re.compile(r"(?<![a-z])(eval|test(?![a-z])|valid)|testep")
_EPISODE_RETURN = re.compile(r"(^|_)ep(isode)?_?(ret|rew|score)")


class NotALog(InputError):
    """The file holds no learning curve. It is passed over when it was only found in a folder."""


@dataclass(frozen=True)
class Options:
    """The flags of `memsweep import`, and the notes that the import gathers. None leaves the matter to the logs."""

    arch: str | None = None
    env: str | None = None
    metric: str | None = None
    step_scale: float | None = None
    step_offset: float = 0
    per_episode: bool | None = None
    columns: Mapping[str, str] = field(default_factory=dict)  # a table's column -> its role
    restarts: Literal["follow", "replace", "separate"] | None = None
    short_runs: Literal["finished", "missing"] | None = None
    nan_ends: Literal["diverged", "stopped"] | None = None
    numbered: Literal["seeds", "settings"] | None = None
    ungrouped: bool = False
    noted: dict[str, dict[str, None]] = field(default_factory=lambda: defaultdict(dict), init=False, compare=False)

    @property
    def reading(self) -> dict[str, Any]:
        stated = {} if self.per_episode is None else {"per_episode": self.per_episode}
        return {"metric": self.metric, "step_scale": self.step_scale or 1, "step_offset": self.step_offset, **stated}

    def note(self, what: str, case: object) -> None:
        self.noted[what][str(case).rstrip(".")] = None

    def notes(self) -> list[str]:
        return [one_line(f"{what}: {listing(cases, separator='; ')}.") for what, cases in self.noted.items()]


@dataclass(frozen=True, eq=False)
class LoggedRun:
    """One run of someone else's. `curve` has the columns of the `curves` table.

    A reader gives `points_of` what was logged. `read_logs` returns one row for each step, in order of steps.
    """

    path: Path
    curve: pd.DataFrame = field(repr=False)
    identity: str  # stays the same when the log is moved or grows
    source: str  # the format
    metric: str = ""  # the column or tag that was read
    arch: str = ""
    env: str = ""
    seed: int | None = None
    settings: Mapping[str, Any] = field(default_factory=dict, repr=False)
    counts: str = ""  # what the log counts, if it says that this is not environment steps
    has_steps: bool = True  # False if the points have an order, but no number of environment steps
    per_episode: bool | None = False  # each point is one episode's return; None if the format leaves that open
    sampled: bool = False  # the points may be a sample of those that were logged
    evaluation: bool = False  # the returns are of evaluation episodes, and not of training
    started: float | None = None  # seconds since 1970
    unique: bool = False  # `identity` is a start time or an id that a tool gave to this run alone
    named_seed: bool = False  # `identity` is the run's seed or name in a table
    titles: tuple[str, ...] = ()  # what tells the run from others in its folder: its file's name, or its own in there

    # What is settled after reading.
    status: Status = "done"
    family: str = ""  # `arch` without what was added to tell the run from unlike ones
    chosen: Mapping[str, str] = field(default_factory=dict)  # the arch and env that a flag or a table's column gave
    guessed: tuple[str, ...] = ()  # which of "arch" and "env" were taken from the path
    lineage: tuple[str, ...] = ()  # the names in the path that the run shares with its fellow seeds
    continued_in: tuple[Path, ...] = ()
    repeated_in: tuple[Path, ...] = ()
    if_short: str | None = None  # the user's --short-runs
    reading: Mapping[str, Any] = field(default_factory=dict)  # the options that changed how the log was read
    stored_as: tuple[str, ...] = ()  # the ids of the stored runs that this one is, or replaces

    @property
    def logs(self) -> tuple[Path, ...]:
        return (self.path, *self.continued_in, *self.repeated_in)

    @property
    def cell(self) -> tuple[str, str]:
        return self.arch, self.env

    @property
    def where(self) -> str:
        names = [*self.chosen.values(), self.identity]
        return f"{self.path} ({', '.join(names)})" if self.named_seed else str(self.path)

    @cached_property
    def steps(self) -> int:
        return int(self.curve.steps.iloc[-1])

    @cached_property
    def known(self) -> tuple[np.ndarray, np.ndarray]:
        """The steps that have a return, and those returns."""
        steps, returns = self.curve.steps.to_numpy(), self.curve.return_mean.to_numpy()
        return steps[np.isfinite(returns)], returns[np.isfinite(returns)]

    @cached_property
    def drawn(self) -> np.ndarray:
        """The known returns as a report draws them."""
        return self.curve.return_last100.fillna(self.curve.return_mean).to_numpy()[np.isfinite(self.curve.return_mean)]

    @property
    def score(self) -> float:
        return float(self.drawn[-1])

    @property
    def auc(self) -> float:
        area = area_under_curve(zip(*(column.tolist() for column in self.known), strict=True))
        return float(self.known[1][0]) if area is None else area  # its only point is at step 0


def grouped(runs: Iterable[LoggedRun], key: Callable[[LoggedRun], Hashable]) -> dict[Any, list[LoggedRun]]:
    groups = defaultdict(list)
    for run in runs:
        groups[key(run)].append(run)
    return groups


def holds(runs: Iterable[LoggedRun], other: LoggedRun, share: float = 1) -> bool:
    """Whether the runs have that share of another's returns, in any order and at any steps."""
    ours, theirs = Counter(value for run in runs for value in run.known[1].round(4)), Counter(other.known[1].round(4))
    return (ours & theirs).total() >= share * theirs.total()


def plain(name: str) -> str:
    """A column's or a tag's name, whatever its letter case and punctuation."""
    return re.sub(r"[\W_]+", "_", name.lower()).strip("_")


def is_evaluation(name: str) -> bool:
    return bool(_EVALUATION.search(name.lower()))


def points_of(steps: Any, returns: Any, seconds: Any = np.nan, episodes: Any = np.nan, part: Any = 0) -> pd.DataFrame:
    """Points in the order they were logged. A return is NaN where none was logged, and infinite where NaN was.

    `part` changes where another process went on with the log.
    """
    columns = np.column_stack(np.broadcast_arrays(steps, seconds, episodes, returns, np.nan, part)).astype(float)
    return pd.DataFrame(columns[np.isfinite(columns[:, 0])], columns=[*CURVE_COLUMNS, "part"])


def with_curves(run: LoggedRun, options: Options) -> Iterator[LoggedRun]:
    """The run with one row for each environment step, or several runs if the user says that its log holds several."""
    if run.curve.return_mean.isna().all():
        options.note("Skipped runs without any return", run.where)
        return
    if run.counts and options.step_scale is None:
        raise InputError(
            f"{run.path} counts {run.counts}, and has no column of the trainer's environment steps. "
            "Say how many steps one is with --step-scale."
        )
    run = replace(run, per_episode=_has_a_point_per_episode(run, options), unique=run.unique or bool(run.started))
    for number, points in enumerate(_without_restarts(run, options), 1):
        diverged = _has_diverged(run, points, options)
        if not diverged:  # a run ends with its last return, and Stable-Baselines3 has rows that are of something else
            has_return = np.isfinite(points.return_mean)
            points = points[has_return if run.source == "sb3" else has_return[::-1].cummax()[::-1]]
        steps = ((points.steps + options.step_offset) * (options.step_scale or 1)).round()
        if not steps.between(0, 2**62).all() or steps.nunique() < points.steps.nunique():
            raise InputError(f"{run.where}: steps must be distinct whole numbers from 0 up. Check --step-scale.")
        if len(points):
            yield replace(
                run,
                curve=_curve_of(points.assign(steps=steps), run),
                identity=run.identity + f" ({number})" * (number > 1),
                status="diverged" if diverged else "done",
                has_steps=run.has_steps or options.step_scale is not None,
                reading=options.reading,
            )


def _curve_of(points: pd.DataFrame, run: LoggedRun) -> pd.DataFrame:
    points = points[CURVE_COLUMNS].replace([np.inf, -np.inf], np.nan).astype({"steps": "int64"})
    if not run.per_episode:
        # `last` skips blanks, so a row about something else never replaces the value at its step.
        return points.groupby("steps", as_index=False).last()
    known = points.dropna(subset="return_mean")
    ends, totals = np.arange(1, len(known) + 1), np.append(0, known.return_mean.cumsum())
    starts = np.maximum(ends - RECENT_EPISODES, 0)
    if run.sampled:  # its last 100 points may reach far back into training
        starts = np.maximum(starts, known.steps.searchsorted(known.steps - END_OF_TRAINING * points.steps.max()))
    recent = pd.Series((totals[ends] - totals[starts]) / (ends - starts), known.index)
    by_step = points.assign(return_last100=recent).groupby("steps")
    means = by_step.last().assign(episodes=by_step.return_mean.count(), return_mean=by_step.return_mean.mean())
    return means.reset_index()


def _has_a_point_per_episode(run: LoggedRun, options: Options) -> bool:
    if (stated := run.per_episode if options.per_episode is None else options.per_episode) is not None:
        return stated
    name = plain(run.metric)
    if _MEAN.search(name) or "episodic" in name:  # the second is CleanRL's word
        return not _MEAN.search(name)
    steps, returns = run.known
    gaps = np.abs(np.diff(steps)).astype("int64")
    named_so = _EPISODE_RETURN.search(name) and not is_evaluation(name)
    uneven = len(gaps) > 2 and gaps.std() > 0.2 * gaps.mean() and np.gcd.reduce(gaps) < gaps.min()  # as episodes are
    if (named_so and uneven) or ((gaps == 0) & (np.diff(returns) != 0)).sum() > 1:
        return True
    # On a smooth curve the last point is the end of training, whatever the points are.
    if (named_so or uneven) and len(returns) >= 20 and _noise(returns) > 0.1 * np.ptp(returns):
        raise InputError(
            f"{run.where}: each point of {run.metric or 'the chart'} may be one episode, or a mean of several. "
            "Say which with --per-episode or --no-per-episode."
        )
    return False


def _noise(returns: np.ndarray) -> float:
    return float(np.abs(np.diff(returns, 2)).mean()) if len(returns) > 2 else 0.0


def _without_restarts(run: LoggedRun, options: Options) -> list[pd.DataFrame]:
    """The points of each run in the log, in order of steps."""
    points, steps = run.curve, run.curve.steps.to_numpy()
    falls = np.flatnonzero(np.diff(steps) < 0) + 1
    if run.source == "sb3" and steps.min() == steps.max():  # each call of learn() logged once
        falls = np.flatnonzero(points.return_mean.notna())[1:]
    if not len(falls):
        return [points]
    if run.per_episode and len(falls) > 3 and (steps[falls - 1] - steps[falls]).max() < 0.02 * np.ptp(steps):
        return [points.sort_values("steps", kind="stable")]  # parallel environments report a little out of turn
    stretches = [points.iloc[start:end] for start, end in pairwise([0, *falls, len(steps)])]
    restarts = [_begins_again(stretches[0], later) for later in stretches[1:]]
    if restarts.count(False) > max(3, len(steps) / 10):
        raise InputError(f"{run.where}: the steps go back and forth. Give each run a log of its own.")
    runs, offset = [stretches[:1]], 0.0
    for (earlier, later), from_zero in zip(pairwise(stretches), restarts, strict=True):
        answer = options.restarts or _restart(run, stretches[0], earlier, later) if from_zero else None
        if answer == "follow":
            offset += earlier.steps.max()
        elif answer:
            runs, offset = [*(runs if answer == "separate" else runs[:-1]), []], 0.0
        later = later.assign(steps=later.steps + offset)
        while runs[-1] and runs[-1][-1].steps.iloc[0] >= later.steps.iloc[0]:
            runs[-1].pop()
        runs[-1][-1:] = _continued(runs[-1][-1], later) if runs[-1] else [later]
    return [pd.concat(each) for each in runs]


def _continued(earlier: pd.DataFrame, later: pd.DataFrame) -> list[pd.DataFrame]:
    """Both stretches on one clock, without the points that the later one repeats after a checkpoint."""
    earlier = earlier[earlier.steps < later.steps.iloc[0]]
    if later.seconds.min() <= earlier.seconds.max():
        later = later.assign(seconds=later.seconds + earlier.seconds.max())
    return [earlier, later]


def _begins_again(first: pd.DataFrame, later: pd.DataFrame) -> bool:
    """Whether the steps fall back to 0, and not to a checkpoint."""
    begin, again = first.steps.to_numpy(), later.steps.to_numpy()
    if len(begin) > 2 and begin[0] > 10 * np.diff(begin).max():  # the log itself begins at a checkpoint
        return bool(again[0] < begin[0] / 2 or again[0] == begin[0])
    at_intervals = len(begin) > 2 and len(np.unique(np.diff(begin))) == 1
    longest_wait = 0 if at_intervals else np.diff(again[:RECENT_EPISODES]).max(initial=0)
    return bool(again[0] <= 1.5 * max(begin[0], longest_wait))


def _restart(run: LoggedRun, first: pd.DataFrame, earlier: pd.DataFrame, later: pd.DataFrame) -> str:
    """Another call of learn() goes on from the returns that the last one reached. A new run does not."""
    at_first, before, after = (each.return_mean[np.isfinite(each.return_mean)] for each in (first, earlier, later))
    few = min(max(len(before) // 10, 1), 20)
    start, end, again = at_first.iloc[:few].mean(), before.iloc[-few:].mean(), after.iloc[:few].mean()
    fell_back = abs(again - end) > max(abs(again - start), 2 * _noise(before.to_numpy()) / np.sqrt(few))
    if not fell_back and earlier.part.iloc[-1] == later.part.iloc[0]:
        return "follow"
    if run.source != "table" and earlier is first and earlier.steps.max() < later.steps.max() / 2:
        return "replace"  # a false start
    raise InputError(
        f"{run.where}: after {earlier.steps.max():,.0f} steps the log starts again. Say whether that is another run "
        "(--restarts separate), more training of the same one (--restarts follow), or a new attempt that alone "
        "counts (--restarts replace)."
    )


def _has_diverged(run: LoggedRun, points: pd.DataFrame, options: Options) -> bool:
    """Whether the returns turn to NaN for good."""
    steps, returns = points.steps.to_numpy(), points.return_mean.to_numpy()
    with_return = np.flatnonzero(np.isfinite(returns))
    if not len(with_return):
        return bool(np.isinf(returns).any())
    tail = returns[with_return[-1] + 1 :] if run.per_episode else returns[steps > steps[with_return[-1]]]
    nans, longest_gap = np.isinf(tail).sum(), np.diff(with_return, prepend=-1).max()
    if len(tail) < (1 if nans else 2) * longest_gap:  # it came back from such a gap before
        return False
    # One NaN may be a moment without episodes. A blank is how pandas writes NaN, and how a short run is padded.
    answer = options.nan_ends or ("diverged" if nans > 1 or (nans and run.per_episode) else None)
    if answer is None:
        raise InputError(
            f"{run.where} has no return after step {steps[with_return[-1]]:,.0f}. Say whether it diverged there "
            "(--nan-ends diverged), or only logged no more (--nan-ends stopped)."
        )
    return answer == "diverged"


def spliced(run: LoggedRun, later: LoggedRun) -> LoggedRun:
    """The run up to where the log `later` begins, and then that log."""
    curve = pd.concat(_continued(run.curve, later.curve), ignore_index=True)
    if later.per_episode:  # until it has enough episodes of its own, its recent mean reaches into the part before
        episodes = curve.loc[curve.index.repeat(curve.episodes.fillna(1).astype(int))].reset_index(drop=True)
        recent = curve.steps.map(_curve_of(episodes, later).set_index("steps").return_last100)
        reaches_back = curve.steps.isin(later.curve.steps[later.curve.episodes.cumsum() < RECENT_EPISODES])
        curve["return_last100"] = curve.return_last100.mask(reaches_back, recent)
    return replace(
        run,
        curve=curve,
        status=later.status,
        continued_in=(*run.continued_in, later.path, *later.continued_in),
        repeated_in=(*run.repeated_in, *later.repeated_in),
        stored_as=(*run.stored_as, *later.stored_as),
    )
