"""Finished runs and trials as plain numbers: how they are scored, ranked and pruned against."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, median
from typing import Any

from sweeps.search.messages import Ending

CellKey = tuple[str, str]  # arch, env
Draw = dict[str, Any]
Curve = Sequence[tuple[int, float | None]]
MOST_PRUNING_CHECKS = 200


@dataclass(frozen=True, slots=True)
class RunResult:
    status: Ending
    value: float | None  # of `search.metric`
    auc: float | None
    marks: tuple[float | None, ...] = ()  # its recent return at each pruning check


@dataclass(frozen=True)
class Trial:
    number: int
    draw: Draw
    runs: tuple[RunResult, ...]

    @cached_property
    def status(self) -> Ending:
        """The worst of its runs' endings. A run that never produced the metric counts as failed."""
        endings = {"failed" if run.status == "done" and run.value is None else run.status for run in self.runs}
        worst_first: tuple[Ending, ...] = ("failed", "diverged", "pruned", "done")
        return next(ending for ending in worst_first if ending in endings)

    @cached_property
    def value(self) -> float | None:
        return fmean(run.value for run in self.runs if run.value is not None) if self.status == "done" else None

    @cached_property
    def merit(self) -> tuple[float, ...]:
        """Higher is better: complete trials by metric and then auc, below them pruned ones, and last the rest."""
        if self.value is None:
            return (float(self.status == "pruned"),)
        auc = fmean(-float("inf") if run.auc is None else run.auc for run in self.runs)
        # Rounded, so that float32 error in summing equal returns does not decide a tie.
        return (2.0, float(f"{self.value:.6g}"), auc)


def best_trial(trials: Iterable[Trial]) -> Trial | None:
    """The earliest of the best complete trials."""
    complete = (trial for trial in trials if trial.status == "done")
    return max(complete, key=lambda trial: (trial.merit, -trial.number), default=None)


def area_under_curve(curve: Curve) -> float | None:
    """The step-weighted mean training return. A point stands for all steps since the last point with a return."""
    area, covered = 0.0, 0
    for steps, mean_return in curve:
        if mean_return is not None:
            area += mean_return * (steps - covered)
            covered = steps
    return area / covered if covered else None


def pruning_checks(grace_steps: int, every_steps: int, run_steps: int) -> range:
    stride = max(every_steps, -(-run_steps // MOST_PRUNING_CHECKS))
    return range(grace_steps or stride, run_steps, stride)


def marks_at(checks: Sequence[int], curve: Curve) -> tuple[float | None, ...]:
    """The curve's value at the first point that reaches each check."""
    places = (bisect_left(curve, check, key=lambda point: point[0]) for check in checks)
    return tuple(curve[place][1] if place < len(curve) else None for place in places)


def pruning_bars(checks: Sequence[int], earlier: Iterable[Trial]) -> tuple[tuple[int, float], ...]:
    """The median rule. One seed below the bar rules its trial out, so each earlier trial counts with its worst."""
    complete = [trial for trial in earlier if trial.status == "done"]
    bars = []
    for index, steps in enumerate(checks):
        seen = ([mark for run in trial.runs if (mark := run.marks[index]) is not None] for trial in complete)
        if worst := [min(marks) for marks in seen if marks]:
            bars.append((steps, median(worst)))
    return tuple(bars)
