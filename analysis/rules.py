"""The rules of the protocol: seeds, phases, what counts as finished or failed, and which trial wins.

A cell makes one or more independent searches. A search trains each trial on some search seeds, and any finalists
on further ones. It then trains its winner again on its test seeds.
The sweep, `memsweep status` and the report all judge runs by this file, and docs/protocol.md says it in words.
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from statistics import fmean
from typing import Any, Final, Literal

from analysis.cells import CellInfo

Phase = Literal["screen", "search", "test"]
Ending = Literal["done", "failed", "diverged", "pruned"]
Status = Literal["running", "interrupted", Ending]
Draw = dict[str, Any]  # a trial's value for each searched key

UNFINISHED: Final = ("running", "interrupted")
BROKEN = ("failed", "diverged")
ENDED_AS_PLANNED = ("done", "pruned")
SCORED = ("done", "diverged")  # in a comparison, where a diverged test run scores no better than chance

_FIRST_SEARCH_SEED = 2**30  # test seeds lie below this, so that no seed serves both phases
_SEED_STRIDE = 663_608_943  # odd, so that stepping by it visits every number below 2**30 before it repeats
_SEEDS_PER_TRIAL = 10_007
MOST_FAILED_RUNGS = 2
FINALIST_SEEDS = 2


def derive_seed(*parts: str | int) -> int:
    return int.from_bytes(hashlib.sha256(json.dumps(parts).encode()).digest()[:4])


def seed_of_search(space_seed: int, repeat: int) -> int:
    """What a search's draws and seeds derive from, in every cell alike. The first search's is the space's own."""
    return derive_seed(space_seed, "repeat", repeat) if repeat else space_seed


def seeds_for_test(search_seed: int, count: int) -> list[int]:
    """A larger count only adds seeds at the end."""
    start = derive_seed(search_seed, "test")
    return [(start + index * _SEED_STRIDE) % _FIRST_SEARCH_SEED for index in range(count)]


def seeds_for_trial(search_seed: int, trial: int, count: int) -> list[int]:
    start = derive_seed(search_seed, "search") + trial * _SEEDS_PER_TRIAL * _SEED_STRIDE
    return [_FIRST_SEARCH_SEED + (start + index * _SEED_STRIDE) % _FIRST_SEARCH_SEED for index in range(count)]


def seeds_for_finalists(search_seed: int) -> list[int]:
    """They stand before the first trial's, so no trial has them."""
    return seeds_for_trial(search_seed, -1, FINALIST_SEEDS)


def rungs_reached(outcomes: Sequence[bool | None]) -> int:
    """How many of a horizon's first values must be tried, however the undecided ones (None) turn out."""
    unsolved = [index for index, outcome in enumerate(outcomes) if not outcome]
    return unsolved[MOST_FAILED_RUNGS - 1] + 1 if len(unsolved) >= MOST_FAILED_RUNGS else len(outcomes)


def area_under_curve(curve: Iterable[tuple[int, float | None]]) -> float | None:
    """The step-weighted mean training return. A point stands for all steps since the last point with a return."""
    area, covered = 0.0, 0
    for steps, mean_return in curve:
        if mean_return is not None:
            area += mean_return * (steps - covered)
            covered = steps
    return area / covered if covered else None


def metric_value(metric: str, score: float | None, auc: float | None, info: Mapping[str, float | None]) -> float | None:
    """A run's value for `search.metric`, which is `score`, `auc` or one of its environment's `info_metrics`."""
    return {**info, "score": score, "auc": auc}.get(metric)


@dataclass(frozen=True, slots=True)
class RunResult:
    status: Ending
    value: float | None  # of `search.metric`
    auc: float | None
    returns_at_checks: tuple[float | None, ...] = ()  # its recent return at each pruning check


@dataclass(frozen=True)
class Trial:
    """A configuration whose search runs have all finished."""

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
        """The metric's mean over seeds. Only a complete trial, whose runs are all `done`, has one."""
        return fmean(run.value for run in self.runs if run.value is not None) if self.status == "done" else None

    @cached_property
    def sort_key(self) -> tuple[float, ...]:
        """Higher is better: complete trials by metric and then auc, below them pruned ones, and last the rest."""
        if self.value is None:
            return (float(self.status == "pruned"),)
        auc = fmean(-float("inf") if run.auc is None else run.auc for run in self.runs)
        # Rounded, so that float32 error in summing equal returns does not decide a tie.
        return (2.0, float(f"{self.value:.6g}"), auc)


def ranked(trials: Iterable[Trial]) -> list[Trial]:
    """The complete trials, the best first. Of two equal ones the earlier leads."""
    complete = (trial for trial in trials if trial.status == "done")
    return sorted(complete, key=lambda trial: (trial.sort_key, -trial.number), reverse=True)


def best_trial(trials: Iterable[Trial]) -> Trial | None:
    return next(iter(ranked(trials)), None)


def best_of(searches: Iterable["SearchResults"]) -> Trial | None:
    """The best of a cell's searches' best trials, by their search runs alone."""
    return best_trial(filter(None, (search.best for search in searches)))


class SearchResults:
    """One search's finished runs, and what follows from them. The order in which they are added makes no difference."""

    def __init__(self, info: CellInfo, repeat: int, search_seeds: int, metric: str) -> None:
        self.info = info
        self.repeat = repeat
        self.search_seeds = search_seeds
        self.metric = metric
        self.seed = seed_of_search(info.seed, repeat)
        self.finalist_seeds = seeds_for_finalists(self.seed) if info.finalists else []
        self.draws: dict[int, Draw] = {}  # of every trial that has started
        self.trials: dict[int, Trial] = {}  # the finished ones, by number, without their runs as finalists
        self.trial_runs_left = info.trials * search_seeds
        self.run_count = self.trial_runs_left + info.finalists * FINALIST_SEEDS + info.test_seeds
        self._finished: dict[tuple[Phase, int], dict[int, RunResult]] = defaultdict(dict)

    def add(self, phase: Phase, trial: int, seed: int, result: RunResult) -> None:
        """Add a finished run. A search run's trial must be in `draws`."""
        by_seed = self._finished[phase, trial]
        by_seed[seed] = result
        if phase == "search" and seed not in self.finalist_seeds:
            self.trial_runs_left -= 1
            runs = tuple(by_seed[each] for each in sorted(by_seed) if each not in self.finalist_seeds)
            if len(runs) >= self.search_seeds:
                self.trials[trial] = Trial(trial, self.draws[trial], runs)

    def has_finished(self, phase: Phase, trial: int, seed: int) -> bool:
        return seed in self._finished[phase, trial]

    @property
    def trials_over(self) -> bool:
        return len(self.trials) >= self.info.trials

    @property
    def finalists(self) -> list[int]:
        """The trials to train again, once all trials are over. A single one would have no rival."""
        best = ranked(self.trials.values())[: self.info.finalists] if self.info.finalists and self.trials_over else []
        return [trial.number for trial in best] if len(best) > 1 else []

    @property
    def search_over(self) -> bool:
        return self.trials_over and not self._finalist_runs_left

    @property
    def best(self) -> Trial | None:
        """The best trial so far. Finalists are judged on all their runs, unless none of them stayed complete."""
        finalists = map(self._with_finalist_runs, self.finalists if self.search_over else [])
        return best_trial(finalists) or best_trial(self.trials.values())

    @property
    def winner(self) -> int | None:
        """The trial to test, once the search is over and if any was complete. With nothing to search, trial 0."""
        if not self.info.trials:
            return 0
        return best.number if self.search_over and (best := self.best) else None

    @property
    def has_diverged(self) -> bool:
        """Every trial did, so there is no winner to test. A comparison counts that as one diverged run."""
        return self.trials_over and {trial.status for trial in self.trials.values()} == {"diverged"}

    @property
    def runs_left(self) -> int:
        if self.search_over and self.winner is None:
            return 0
        return self.trial_runs_left + self._finalist_runs_left + self.info.test_seeds - len(self._winners_tests)

    @property
    def has_result(self) -> bool:
        return any(result.status == "done" for result in self._winners_tests)

    @property
    def _finalist_runs_left(self) -> int:
        if not self.trials_over:
            return self.info.finalists * FINALIST_SEEDS
        runs = product(self.finalists, self.finalist_seeds)
        return sum(not self.has_finished("search", trial, seed) for trial, seed in runs)

    def _with_finalist_runs(self, number: int) -> Trial:
        again = (self._finished["search", number][seed] for seed in self.finalist_seeds)
        return Trial(number, self.draws[number], (*self.trials[number].runs, *again))

    @property
    def _winners_tests(self) -> list[RunResult]:
        winner = self.winner
        return [] if winner is None else list(self._finished["test", winner].values())
