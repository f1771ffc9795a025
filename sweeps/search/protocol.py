"""Which runs a search may start next, from its first trial to its last test run. `analysis.rules` judges the results.

A plan knows only which runs have finished, and how. It does not know in which order or in which launch they did, so
any number of CPUs, a resumed sweep and an extended one all make the same runs.
"""

import json
from bisect import bisect_left
from collections.abc import Container, Iterable, Sequence
from functools import partial
from statistics import median
from typing import Protocol

from analysis import rules
from analysis.cells import SearchKey
from analysis.rules import Draw, Phase, RunResult, SearchResults, Trial
from analysis.store import StoredRun, StoreReader
from sweeps.search.sampling import TPE_STARTUP_TRIALS, Sampler
from sweeps.search.training import Thresholds
from sweeps.space import Cell, Space
from sweeps.spec import RunSpec

MOST_PRUNING_CHECKS = 200


class Plan(Protocol):
    """What the scheduler and the recorder need of a search, or of a cell's part in a screen."""

    cell: Cell
    key: SearchKey
    draws: dict[int, Draw]

    @property
    def urgency(self) -> float: ...
    @property
    def most_runs_ready(self) -> int: ...
    @property
    def runs_left(self) -> int: ...
    def read(self, store: StoreReader, run: StoredRun) -> None: ...
    def next_runs(self, room: int) -> list[RunSpec]: ...
    def pruning_thresholds(self, spec: RunSpec) -> Thresholds: ...


class SearchPlan(SearchResults):
    """The results so far of one of a cell's searches, and the runs that follow from them."""

    def __init__(self, space: Space, cell: Cell, repeat: int) -> None:
        super().__init__(cell.info, repeat, space.search.seeds, space.search.metric)
        self.cell = cell
        self.key = (cell.arch, cell.env, repeat)
        # Every search starts from the preset's guess, which is a good one. Plain defaults are worth only one trial.
        first_draw = cell.default_draw if space.preset or not repeat else {}
        self.sampler = Sampler(cell.searched, first_draw, self.seed, cell.env)
        self.test_seeds = rules.seeds_for_test(self.seed, space.test.seeds)
        self._search = space.search
        self._next_trial = 0
        self._finalists_handed_out = self._tests_handed_out = False
        prune = space.search.prune
        self._checks = pruning_checks(prune.grace_steps, prune.every_steps, cell.info.steps or 0) if prune else ()
        self.history: list[Trial] = []  # the finished trials in order, up to the first that is not

    def read(self, store: StoreReader, run: StoredRun) -> None:
        """Take note of a stored run. New results come this way too, so that a resumed sweep sees the same numbers."""
        self.draws.setdefault(run.trial, json.loads(run.draw))
        if run.status in rules.UNFINISHED:
            return
        value = rules.metric_value(self.metric, run.score, run.auc, store.info_scores(run.run_id))
        curve = store.curve(run.run_id, "steps", "return_last100") if self._checks else []
        self.add(run.phase, run.trial, run.seed, RunResult(run.status, value, run.auc, returns_at(self._checks, curve)))
        while len(self.history) in self.trials:
            self.history.append(self.trials[len(self.history)])

    @property
    def most_runs_ready(self) -> int:
        """How many runs can be ready to start at one time, in all the searches of the cell."""
        in_batches = self._search.prune or self._search.sampler == "tpe"
        trials = min(self.info.trials, self._search.batch) if in_batches else self.info.trials
        return self.info.repeats * max(trials * self.search_seeds, len(self.test_seeds))

    @property
    def urgency(self) -> float:
        """The search with most trials left goes first."""
        return self.trial_runs_left

    def next_runs(self, room: int) -> list[RunSpec]:
        """The unfinished runs that can start now, each handed out once. No trial is drawn once `room` is used up."""
        runs: list[RunSpec] = []
        while self._next_trial < self.info.trials and self.history_needed(self._next_trial) <= len(self.history):
            if len(runs) >= room:
                return runs
            self._draw(self._next_trial)
            seeds = rules.seeds_for_trial(self.seed, self._next_trial, self.search_seeds)
            runs += self._unfinished_runs("search", self._next_trial, seeds)
            self._next_trial += 1
        if self.trials_over and not self._finalists_handed_out:
            self._finalists_handed_out = True
            for trial in self.finalists:
                runs += self._unfinished_runs("search", trial, self.finalist_seeds)
        if not self._tests_handed_out and (winner := self.winner) is not None:
            self._tests_handed_out = True
            self.draws.setdefault(winner, {})  # a cell with nothing to search has drawn nothing
            runs += self._unfinished_runs("test", winner, self.test_seeds)
        return runs

    def history_needed(self, trial: int) -> int:
        """How many trials must finish before this one starts: all earlier batches, if it learns from them."""
        earlier = trial - trial % self._search.batch
        learns = self._search.prune or (self._search.sampler == "tpe" and earlier >= TPE_STARTUP_TRIALS)
        return earlier if learns else 0

    def pruning_thresholds(self, spec: RunSpec) -> Thresholds:
        if spec.phase == "test" or spec.seed in self.finalist_seeds or not self._checks:
            return ()
        return median_thresholds(self._checks, self.history[: self.history_needed(spec.trial)])

    def _draw(self, trial: int) -> None:
        """A trial that an earlier launch started keeps its stored draw."""
        if trial not in self.draws:
            history = self.history[: self.history_needed(trial)] if self._search.sampler == "tpe" else []
            self.draws[trial] = self.sampler.draw(trial, history)
        self.sampler.remember(self.draws[trial])

    def _unfinished_runs(self, phase: Phase, trial: int, seeds: Iterable[int]) -> list[RunSpec]:
        missing = [seed for seed in seeds if not self.has_finished(phase, trial, seed)]
        if not missing:
            return []
        config = self.cell.config(self.draws[trial])
        run = partial(RunSpec, arch=self.cell.arch, env=self.cell.env, repeat=self.repeat, phase=phase, trial=trial)
        return [run(seed=seed, config=config) for seed in missing]


def plans_of(space: Space) -> list[SearchPlan]:
    return [SearchPlan(space, cell, repeat) for cell in space.cells for repeat in range(space.search.repeats)]


def read_stored_runs(store: StoreReader, plans: Iterable[SearchPlan], without: Container[str] = ()) -> None:
    by_key = {plan.key: plan for plan in plans}
    for run in store.runs():
        if run.search in by_key and run.phase != "screen" and run.run_id not in without:
            by_key[run.search].read(store, run)


def pruning_checks(grace_steps: int, every_steps: int, run_steps: int) -> range:
    """The steps at which a search run may be pruned."""
    stride = max(every_steps, -(-run_steps // MOST_PRUNING_CHECKS))
    return range(grace_steps or stride, run_steps, stride)


def returns_at(checks: Sequence[int], curve: Sequence[tuple[int, float | None]]) -> tuple[float | None, ...]:
    """The curve's value at the first point that reaches each check."""
    places = (bisect_left(curve, check, key=lambda point: point[0]) for check in checks)
    return tuple(curve[place][1] if place < len(curve) else None for place in places)


def median_thresholds(checks: Sequence[int], earlier: Iterable[Trial]) -> Thresholds:
    """The median rule. One pruned seed rules its trial out, so each earlier trial counts with its worst seed."""
    complete = [trial for trial in earlier if trial.status == "done"]
    thresholds = []
    for index, steps in enumerate(checks):
        by_trial = ([run.returns_at_checks[index] for run in trial.runs] for trial in complete)
        known = ([value for value in returns if value is not None] for returns in by_trial)
        if worst := [min(returns) for returns in known if returns]:
            thresholds.append((steps, median(worst)))
    return tuple(thresholds)
