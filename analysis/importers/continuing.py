"""A run that was stopped and then continued in another folder is one run."""

from collections import defaultdict
from dataclasses import replace

from analysis.importers.curves import joined
from analysis.importers.logs import LoggedRun, Warn

_FIRST_GAPS = 5  # how many of a log's first intervals show how soon it would have logged a first point


def join_continued(runs: list[LoggedRun], warn: Warn) -> list[LoggedRun]:
    """Each log is joined to the nearest one in its cell that it goes on from. The runs keep their order."""
    cells: dict[tuple[str, str], dict[int, LoggedRun]] = defaultdict(dict)
    for position, run in sorted(enumerate(runs), key=lambda pair: pair[1].curve.steps.iloc[0]):
        fellows = cells[run.arch, run.env]
        before = [at for at, earlier in fellows.items() if goes_on_from(run, earlier)]
        if not before:
            fellows[position] = run
            continue
        nearest = max(before, key=lambda at: (fellows[at].steps, fellows[at].started or 0, at))
        earlier = fellows[nearest]
        warn(continuation_warning(run, earlier))
        curve = joined(earlier.curve, run.curve, per_episode=bool(run.per_episode))
        fellows[nearest] = replace(earlier, curve=curve, continued_in=(*earlier.continued_in, *run.parts))
    whole = {position: run for fellows in cells.values() for position, run in fellows.items()}
    return [whole[position] for position in sorted(whole)]


def goes_on_from(later: LoggedRun, earlier: LoggedRun) -> bool:
    if later.named_seed or earlier.named_seed or later.per_episode != earlier.per_episode:
        return False
    if None not in (later.seed, earlier.seed) and later.seed != earlier.seed:
        return False
    if later.started and earlier.started and later.started < earlier.started:
        return False
    gap = later.curve.steps.iloc[0] - earlier.steps
    return len(earlier.curve) > 1 and 0 <= gap <= earlier.steps and starts_late(later, earlier)


def starts_late(run: LoggedRun, fellow: LoggedRun) -> bool:
    """Whether a log begins well after a run from step 0 would. A seed may also outlive a fellow that was given up."""
    usual = max([fellow.curve.steps.iloc[0], *run.curve.steps.diff().iloc[1 : 1 + _FIRST_GAPS]])
    return bool(run.curve.steps.iloc[0] > 2 * usual)


def continuation_warning(later: LoggedRun, earlier: LoggedRun) -> str:
    return (
        f"The steps of {later.path} go on from those of {earlier.parts[-1].log}, so they were read as one run. "
        "If they are two, import each with its own --arch."
    )
