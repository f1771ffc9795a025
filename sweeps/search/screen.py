"""The screen: a few cheap runs that choose each environment's steps, each core's shape, and the cores to confirm.

It reads like a program that waits for its runs. In fact it starts from the top whenever a run has ended, and stops at
the first result that is missing. So the store holds all its state, and after a kill it goes on where it was.
"""

import json
import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from analysis import rules
from analysis.errors import SweepStopped
from analysis.rules import Draw, RunResult, Trial
from analysis.scale import STANDARD_ERRORS, attainable_range, chance_error
from analysis.shapes import Shape, enough
from analysis.store import StoredRun, StoreReader
from sweeps.search import pilots
from sweeps.search.deadline import Deadline
from sweeps.search.dry_run import cell_work
from sweeps.search.sampling import TPE_STARTUP_TRIALS, Sampler
from sweeps.search.training import Thresholds
from sweeps.space import Cell, Space
from sweeps.space.screened import Screened, first_shape
from sweeps.spec import RunSpec

MAY_BE_AS_GOOD = 2  # margins below the best
T = TypeVar("T")


class Waiting(Exception):
    """For a run that has not ended."""


class ScreenPlan:
    """One cell's part in a screen. To the scheduler and the recorder it is what a `SearchPlan` is."""

    most_runs_ready = 1

    def __init__(self, space: Space, cell: Cell) -> None:
        self.cell, self.key = cell, (cell.arch, cell.env, 0)
        self.first_shape = first_shape(cell)
        self.first_guess = {key: value for key, value in cell.typical_draw.items() if key not in self.first_shape}
        self.tuned = self.first_guess
        self.draws: dict[int, Draw] = {}
        self.ended: dict[str, StoredRun] = {}
        self.curves: dict[str, list[tuple[int, float | None]]] = {}
        self.urgency = 2 + cell_work(cell, 1).step_seconds  # at first the slowest, since the others will wait for it
        self._seed = rules.derive_seed(space.seed, "screen")
        self._sampler = Sampler({key: cell.searched[key] for key in self.tuned}, self.tuned, self._seed, cell.env)
        self._guesses: list[Draw] = []
        self._trials: dict[str, int] = {}
        self._asked: dict[str, RunSpec] = {}
        self._handed_out: set[str] = set()

    def read(self, store: StoreReader, run: StoredRun) -> None:
        if run.status not in rules.UNFINISHED:
            self.ended[run.run_id], self.curves[run.run_id] = run, store.curve(run.run_id, "steps", "return_mean")

    @property
    def runs_left(self) -> int:
        return len(self._asked.keys() - self.ended.keys())

    def next_runs(self, room: int) -> list[RunSpec]:
        new = self._asked.keys() - self.ended.keys() - self._handed_out
        self._handed_out |= new
        return [spec for run_id, spec in self._asked.items() if run_id in new]

    def pruning_thresholds(self, spec: RunSpec) -> Thresholds:
        return ()

    def train(self, draws: Iterable[Draw], steps: int, seeds: int = 1) -> list[StoredRun]:
        """Every shape gets the same seeds, so that less noise lies between them."""
        specs = []
        for draw in draws:
            trial = self._trials.setdefault(json.dumps([draw, steps], sort_keys=True), len(self._trials))
            self.draws[trial] = draw
            config = self.cell.config(draw).model_copy(update={"steps": self.cell.value("steps", default=steps)})
            specs += [
                RunSpec(arch=self.cell.arch, env=self.cell.env, phase="screen", trial=trial, seed=seed, config=config)
                for seed in rules.seeds_for_trial(self._seed, 0, seeds)
            ]
        self._asked |= {spec.run_id: spec for spec in specs}
        if any(spec.run_id not in self.ended for spec in specs):
            raise Waiting
        return [self.ended[spec.run_id] for spec in specs]

    def pilot(self, steps: int) -> StoredRun:
        (run,) = self.train([self.first_shape | self.first_guess], steps)
        if run.status == "failed":
            raise SweepStopped(f"{run.arch} cannot train on {run.env}. {run.error} Mend that.")
        return run

    def tune(self, steps: int, trials: int) -> None:
        """Optuna searches the other keys on the first shape alone, since they need no compiling."""
        history: list[Trial] = []
        trials = int(min(trials, self._sampler.size))
        while len(history) < trials:
            batch = range(len(history), min(max(len(history) + 1, TPE_STARTUP_TRIALS), trials))
            for trial in range(len(self._guesses), batch.stop):
                self._guesses.append(self._sampler.draw(trial, history))
                self._sampler.remember(self._guesses[trial])
            runs = self.train([self.first_shape | self._guesses[trial] for trial in batch], steps)
            for trial, run in zip(batch, runs, strict=True):
                result = RunResult("done" if run.status == "done" else "failed", run.score, run.auc)
                history.append(Trial(trial, self._guesses[trial], (result,)))
        self.tuned = (rules.best_trial(history) or history[0]).draw

    def comparable(self, steps: int) -> list[StoredRun]:
        """The ended runs that differ only in their shape and their seed."""
        own = self.cell.value("steps", default=steps)
        alike = (spec for spec in self._asked.values() if spec.config.steps == own and spec.run_id in self.ended)
        return [self.ended[spec.run_id] for spec in alike if self.tuned.items() <= self.draws[spec.trial].items()]


class Screen:
    """On one environment. It fills in `choices`."""

    def __init__(self, space: Space, env: str, choices: Screened, deadline: Deadline, workers: int) -> None:
        assert space.screen is not None
        self.env, self.choices = env, choices
        self._space, self._limits, self._deadline, self._workers = space, space.screen, deadline, workers
        self.plans = [ScreenPlan(space, cell) for cell in space.cells if cell.env == env and not cell.is_ceiling]
        self._cores = [plan for plan in self.plans if not plan.cell.info.memoryless] or self.plans
        self._floors = [plan for plan in self.plans if plan not in self._cores]
        self.can_choose = False  # every cell has a score at the final steps

        cell = self.plans[0].cell
        declared, config = cell.info.score_range, cell.config(cell.typical_draw).env.model_dump()
        ends = cell.environment.score_range or (declared and attainable_range(config, declared))
        self._top = ends[1] if ends else math.inf
        random = cell.info.random
        self._chance = random.mean if random else None
        self._noise = chance_error(random, space.test.episodes) if random else 0  # of one score

    def advance(self) -> None:
        """Ask the plans for the runs that are wanted next."""
        with suppress(Waiting):
            steps = self._choose_steps()
            firsts = _each(self.plans, lambda plan: plan.pilot(steps))
            self._set_scale(firsts)
            self.can_choose = True
            scores = _each(self._cores, self._try_first_shape)
            _each(self._cores, lambda plan: self._explore(plan, max(scores)))

    def choose(self) -> None:
        """From the runs that there are, however early the clock has stopped the screen."""
        shapes = {plan.cell.arch: self._shapes(plan, self.comparable(plan)) for plan in self.plans}
        smallest = {arch: enough(own, self._margin)[0] for arch, own in shapes.items()}
        tops = {plan.cell.arch: self._top_shape(shapes[plan.cell.arch]) for plan in self._cores}
        best = enough(tops.values(), self._margin / 2)[0]
        hopeful = {shape.arch for shape in enough(tops.values(), MAY_BE_AS_GOOD * self._margin)}

        def merit(arch: str) -> tuple[Any, ...]:
            """The best, then the cheapest that may be as good, and then the others by their scores."""
            among_its_kind = smallest[arch].bulk if arch in hopeful else -tops[arch].mean
            return arch != best.arch, arch not in hopeful, among_its_kind

        self.choices.is_cut_short = any(plan.runs_left for plan in self.plans)
        self.choices.shapes = {arch: shape.values for arch, shape in smallest.items()}
        self.choices.left_out = sorted(tops, key=merit)[self._limits.confirm or len(tops) :]
        beats_floors = all(best.mean > smallest[plan.cell.arch].mean + self._margin for plan in self._floors)
        self.choices.larger = (best.arch, best.values) if beats_floors and best is not smallest[best.arch] else None

    def _top_shape(self, shapes: Sequence[Shape]) -> Shape:
        """The steps and settings were chosen for the first, so it stands unless another is clearly ahead."""
        best = max(shapes, key=lambda shape: shape.mean)
        return best if best.mean > shapes[0].mean + self._margin / 2 else shapes[0]

    def comparable(self, plan: ScreenPlan) -> list[StoredRun]:
        return plan.comparable(self.choices.steps or 0)

    def step_seconds(self, arch: str) -> float:
        """At the architecture's first shape."""
        return next((pilots.step_seconds(self.comparable(plan)[0]) for plan in self.plans if plan.key[0] == arch), 0)

    def _choose_steps(self) -> int:
        """Pilots grow until the curves level off, or the clock allows no more. The time to spare buys more runs."""
        choices, cell = self.choices, self.plans[0].cell
        given, batch = cell.value("steps"), cell.config(cell.typical_draw | self.plans[0].first_shape).train.batch_steps
        if not choices.pilots:
            guess = self._affordable([cell_work(plan.cell, 1).step_seconds for plan in self.plans])
            choices.pilots.append(given or pilots.rounded(min(guess / 2, pilots.FIRST_STEPS), batch))
        for steps in choices.pilots:  # which grows
            runs = _each(self.plans, lambda plan, steps=steps: plan.pilot(steps))
            if choices.steps or steps != choices.pilots[-1]:
                continue
            most, wanted = self._affordable(list(map(pilots.step_seconds, runs))), given or self._wanted(runs)
            if steps > choices.pilots[0]:  # it was chosen by a measured speed, and has done part of the screen's work
                most = max(most, steps)
            target = given or pilots.rounded(min(most, wanted, pilots.MOST_GROWTH * steps), batch)
            if target >= pilots.LEAST_GROWTH * steps:
                choices.pilots.append(target)
                continue
            is_near = max(steps / target, target / steps) <= pilots.ABOUT_EQUAL
            choices.steps = steps if is_near and not steps < wanted <= most else target
            spare = max(most / choices.steps, 1) if self._deadline.is_set else 2.0**32
            choices.trials = min(int(spare), self._limits.trials)
            choices.seeds = min(1 + int(math.log2(spare / 0.75)), self._limits.seeds)
        assert choices.steps is not None
        return choices.steps

    def _affordable(self, step_seconds: Sequence[float]) -> float:
        confirmed, seconds = 1 + (self._limits.confirm or len(self.plans)), self._deadline.seconds_left()
        return pilots.affordable_steps(step_seconds, confirmed, seconds / len(self._space.envs), self._workers)

    def _wanted(self, runs: Sequence[StoredRun]) -> float:
        self._set_scale(runs)
        found = {
            plan: pilots.Pilot(self._score(run), plan.curves[run.run_id])
            for plan, run in zip(self.plans, runs, strict=True)
        }
        without_memory = max([self._low, *(found[plan].score for plan in self._floors)])
        of_use = without_memory + MAY_BE_AS_GOOD * self._margin + STANDARD_ERRORS * self._noise
        return pilots.wanted_steps([found[plan] for plan in self._cores], of_use, self._top, self._margin)

    def _set_scale(self, runs: Sequence[StoredRun]) -> None:
        """From chance to the declared top, or else to the best of these runs."""
        scores = [run.score for run in runs if run.score is not None] or [0]
        self._low = min(scores) if self._chance is None else self._chance
        self._width = abs((max(scores) if self._top == math.inf else self._top) - self._low) or 1
        self._margin = self._space.test.margin * self._width

    def _try_first_shape(self, plan: ScreenPlan) -> float:
        plan.urgency = 1.5
        plan.tune(self.choices.steps or 0, self.choices.trials)
        return self._measure(plan, plan.first_shape)

    def _explore(self, plan: ScreenPlan, best_of_all: float) -> None:
        """Each key in turn goes up while that gains. Otherwise bisection finds its smallest value that is enough.

        Every shape costs a compile, so this tries a few of the many combinations, and none below a hopeless one.
        """
        shape, best = plan.first_shape, self._measure(plan, plan.first_shape)
        plan.urgency = min(1 + (best - best_of_all + self._margin) / self._width, 1) - self.step_seconds(plan.key[0])
        for key, values in plan.cell.ladders.items():
            low, at = 0, values.index(shape[key])
            while at + 1 < len(values) and best < self._top - self._margin:
                if (score := self._measure(plan, shape | {key: values[at + 1]})) <= best + max(
                    self._margin, self._noise
                ):
                    break
                low, at, best = at + 1, at + 1, score
            if best < best_of_all - MAY_BE_AS_GOOD * self._margin:
                return
            while low < at:
                middle = (low + at - 1) // 2
                best = max(best, score := self._measure(plan, shape | {key: values[middle]}))
                low, at = (low, middle) if score >= best - self._margin else (middle + 1, at)
            shape = shape | {key: values[at]}

    def _measure(self, plan: ScreenPlan, shape: Draw) -> float:
        runs = plan.train([shape | plan.tuned], self.choices.steps or 0, self.choices.seeds)
        return self._shapes(plan, runs)[0].mean

    def _shapes(self, plan: ScreenPlan, runs: Iterable[StoredRun]) -> list[Shape]:
        shapes: dict[int, Shape] = {}
        for run in runs:
            values = {key: plan.draws[run.trial][key] for key in plan.first_shape}
            shapes.setdefault(run.trial, Shape(run.arch, values)).add(self._score(run), run.params, run.machine)
        return list(shapes.values())

    def _score(self, run: StoredRun) -> float:
        return self._low if run.score is None else run.score


def _each(plans: Iterable[ScreenPlan], work: Callable[..., T]) -> list[T]:
    """Every plan gets as far as it can before any waits, so that their runs train side by side."""
    results, is_waiting = [], False
    for plan in plans:
        try:
            results.append(work(plan))
        except Waiting:
            is_waiting = True
    if is_waiting:
        raise Waiting
    return results
