"""One cell's way from its first trial to its last test run.

A plan knows only which runs have finished, and how. Neither the order in which they did nor the launch matters,
which is why any number of cores, a resumed sweep and an extended one all give the same runs.
"""

from collections.abc import Iterator
from typing import Literal

from sweeps.search import seeds
from sweeps.search.sampling import TPE_STARTUP_TRIALS, Sampler
from sweeps.search.trials import Draw, RunResult, Trial, best_trial, pruning_bars, pruning_checks
from sweeps.space import Cell, Space
from sweeps.spec import RunConfig, RunSpec

Phase = Literal["search", "test"]
LOOKAHEAD = 32  # runs that a cell keeps waiting, at most, before it draws further trials


class CellPlan:
    def __init__(self, space: Space, cell: Cell) -> None:
        self.cell = cell
        self.key = (cell.arch, cell.env)
        self.search = space.search
        self.sampler = Sampler(cell.searched, cell.default_draw, space.seed, cell.env)
        self.trial_count = cell.info.trials
        self.test_seeds = seeds.for_test(space.seed, space.test.seeds)
        self.draws: dict[int, Draw] = {}
        self.trials: list[Trial] = []  # the finished ones, up to the first that is not
        self.winner: int | None = None
        self.search_over = False
        self._space_seed = space.seed
        self._results: dict[tuple[Phase, int], dict[int, RunResult]] = {}
        self._search_runs_finished = 0
        self._next_trial = 0
        prune = self.search.prune
        self.checks = pruning_checks(prune.grace_steps, prune.every_steps, cell.info.steps or 0) if prune else ()

    def record(self, phase: Phase, trial: int, seed: int, result: RunResult) -> None:
        self._results.setdefault((phase, trial), {})[seed] = result
        self._search_runs_finished += phase == "search"

    def release(self, waiting: int = 0) -> list[RunSpec]:
        """The runs that can start now and have neither finished nor been released before."""
        self._collect_finished_trials()
        released: list[RunSpec] = []
        while self._next_trial < self.trial_count and self.history_length(self._next_trial) <= len(self.trials):
            if waiting + len(released) >= LOOKAHEAD:
                return released
            released += self._open_trial(self._next_trial)
            self._next_trial += 1
        if not self.search_over and len(self.trials) == self.trial_count:
            self.search_over = True
            best = best_trial(self.trials)
            if best is not None or not self.trial_count:
                self.winner = best.number if best else 0
                released += self._unfinished("test", self.winner, self.draws.setdefault(self.winner, {}))
        return released

    def history_length(self, trial: int) -> int:
        """How many trials must finish before this one starts: all earlier batches, if it learns from them."""
        earlier = trial - trial % self.search.batch
        learns = self.search.prune or (self.search.sampler == "tpe" and earlier >= TPE_STARTUP_TRIALS)
        return earlier if learns else 0

    def bars(self, spec: RunSpec) -> tuple[tuple[int, float], ...]:
        if spec.phase == "test" or not self.checks:
            return ()
        return pruning_bars(self.checks, self.trials[: self.history_length(spec.trial)])

    def seeds_of(self, phase: Phase, trial: int) -> list[int]:
        return self.test_seeds if phase == "test" else seeds.for_trial(self._space_seed, trial, self.search.seeds)

    def spec(self, phase: Phase, trial: int, seed: int, config: RunConfig) -> RunSpec:
        return RunSpec(arch=self.cell.arch, env=self.cell.env, phase=phase, trial=trial, seed=seed, config=config)

    @property
    def run_count(self) -> int:
        return self.trial_count * self.search.seeds + len(self.test_seeds)

    @property
    def search_runs_left(self) -> int:
        return self.trial_count * self.search.seeds - self._search_runs_finished

    @property
    def runs_left(self) -> int:
        if self.search_over and self.winner is None:
            return 0
        return self.search_runs_left + len(self.test_seeds) - len(self._test_results)

    @property
    def has_result(self) -> bool:
        return any(result.status == "done" for result in self._test_results.values())

    @property
    def _test_results(self) -> dict[int, RunResult]:
        return {} if self.winner is None else self._results.get(("test", self.winner), {})

    def _collect_finished_trials(self) -> None:
        while len(results := self._results.get(("search", len(self.trials)), {})) == self.search.seeds:
            number = len(self.trials)
            runs = tuple(results[seed] for seed in self.seeds_of("search", number))
            self.trials.append(Trial(number, self.draws[number], runs))

    def _open_trial(self, trial: int) -> Iterator[RunSpec]:
        if trial not in self.draws:
            history = self.trials[: self.history_length(trial)] if self.search.sampler == "tpe" else []
            self.draws[trial] = self.sampler.draw(trial, history)
        self.sampler.remember(self.draws[trial])
        return self._unfinished("search", trial, self.draws[trial])

    def _unfinished(self, phase: Phase, trial: int, draw: Draw) -> Iterator[RunSpec]:
        finished = self._results.get((phase, trial), {})
        if missing := [seed for seed in self.seeds_of(phase, trial) if seed not in finished]:
            config = self.cell.config(draw)
            yield from (self.spec(phase, trial, seed, config) for seed in missing)
