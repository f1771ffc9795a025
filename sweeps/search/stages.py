"""A launch's stages: the screen, if the space has one, and then rounds until they or the minutes are used up.

A round gives every cell one more unit: a search, or with a single search a test seed. The clock only decides how many
rounds there are, and a round that it cuts short is set aside. So all cells keep equal budgets.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

from analysis.cells import CellKey
from analysis.store import Store, StoredRun
from sweeps.estimate import COMPILE_SECONDS, RUN_SECONDS
from sweeps.search import climbing, pilots, resume
from sweeps.search.deadline import Deadline
from sweeps.search.options import LaunchOptions
from sweeps.search.protocol import SearchPlan, plans_of
from sweeps.search.recorder import Recorder
from sweeps.search.scheduler import Scheduler
from sweeps.search.screen import Screen
from sweeps.space import Space
from sweeps.space.limits import MAX_RUNS
from sweeps.space.screened import Screened, is_screened, read_screened, to_confirm, with_repeats
from sweeps.spec import RunSpec

SCREEN_SHARE = 0.5  # of the minutes


class Stages:
    def __init__(self, store: Store, space: Space, options: LaunchOptions, command: str, workers: int) -> None:
        """Takes the folder over. May raise InputError."""
        self._store, self._whole_space, self._workers = store, space, workers
        self.deadline, meta = Deadline.of(space, options), store.meta()
        self._screened = read_screened(meta)
        self.fills_time = space.is_auto("repeats") and self.deadline.is_set
        self.is_over = resume.has_used_its_time(space, meta, options)
        self._counted = {run.run_id for run in store.runs(superseded=False) if run.status == "done"}
        self._runs = len(store.runs())
        self._outcomes: dict[CellKey, bool | None] = {}  # of the cells that have ended, under a `horizon`

        self.space = resume.as_it_stands(space, store)
        self.plans = plans_of(self.space)
        self.recorder = Recorder(store, self.space, self.plans, options, command)
        self.scheduler = Scheduler(self.space, self.recorder, options, self.advance, self.round_of)
        self.screens: list[Screen] = []
        if not is_screened(space, self._screened):
            self._begin_screen()
        elif not self.is_over:
            store.set_meta(rounds=None)
            self.scheduler.add(self.plans)
        self.advance()

    def advance(self) -> None:
        """Call it whenever a run has started or ended."""
        if self.screens:
            self._advance_screen()
        if self.space.climbs:
            self._climb()
        while not self.screens and self._wants_another_round():
            self.space = with_repeats(self.space, self.space.search.repeats + 1)
            plans = [SearchPlan(self.space, cell, self.space.search.repeats - 1) for cell in self.space.cells]
            self.plans += plans
            self.recorder.set_rounds(self.space, plans)
            self.scheduler.add(plans)

    def watch_clock(self) -> None:
        if self.deadline.seconds_left(self._runs + self.recorder.runs_started) <= 0:
            self.is_over = True
            self.scheduler.unfinished.clear()
        elif self.screens and self._screen_is_late():
            self.advance()

    def close(self) -> tuple[CellKey, ...]:
        """Sets aside what the deadline has left of a round. Returns the cells without a result."""
        if self.is_over or self.fills_time:
            self._store.interrupt_running()
            whole = self.whole_rounds()
            for run in self._store.runs(source="trained", superseded=False) if whole else ():
                if run.run_id not in self._counted and self.round_of(run) >= whole:
                    self._store.update_run(run.run_id, superseded=True)  # until the next launch
            if whole and self.fills_time:
                self.recorder.set_rounds(with_repeats(self.space, whole))
            planned = None if self.fills_time else self.rounds
            self._store.set_meta(rounds={"done": whole, "planned": planned, "minutes": self.deadline.minutes})
        scored = {plan.cell.key for plan in self.plans if plan.has_result}
        return tuple(cell.key for cell in self.space.cells if cell.key not in scored)

    def _climb(self) -> None:
        begun = {cell.key for cell in self.space.cells}
        if ended := begun - {plan.cell.key for plan in self.plans if plan.runs_left} - self._outcomes.keys():
            self._outcomes |= climbing.outcomes_in(self._store.folder, ended)
            self.space = climbing.reached(self._whole_space, begun, self._outcomes)
            plans = plans_of(replace(self.space, cells=tuple(c for c in self.space.cells if c.key not in begun)))
            self.plans += plans
            self.recorder.add_cells(self.space, plans)
            self.scheduler.add(plans)

    # Rounds

    @property
    def rounds(self) -> int:
        return self.space.search.repeats if self.space.search.repeats > 1 else self.space.test.seeds

    def round_of(self, run: RunSpec | StoredRun) -> int:
        """Without a deadline the order is free, and all runs count as one round."""
        if not self.deadline.is_set or run.phase == "screen":
            return 0
        if self.space.search.repeats > 1 or run.phase == "search":
            return run.repeat
        return self.plans[0].test_seeds.index(run.seed)  # which all cells share

    def whole_rounds(self) -> int:
        unfinished = [plan for plan in self.plans if plan.runs_left]
        if self.space.search.repeats > 1:
            return min((plan.repeat for plan in unfinished), default=self.rounds)
        return min(map(_seeds_tested, unfinished), default=self.rounds)

    def _wants_another_round(self) -> bool:
        if not self.fills_time or self.is_over or not self.scheduler.is_short_of_work or self.space.runs > MAX_RUNS:
            return False
        first = self.plans[: len(self.space.cells)]
        return any(plan.has_result or plan.runs_left for plan in first)  # or else every run fails

    # The screen

    def _begin_screen(self) -> None:
        for env in dict.fromkeys(cell.env for cell in self.space.cells):
            if not (choices := self._screened.setdefault(env, Screened())).shapes:
                self.screens.append(Screen(self.space, env, choices, self.deadline, self._workers))
        self.recorder.follow_screen([plan for screen in self.screens for plan in screen.plans])

    def _screen_is_late(self) -> bool:
        is_late = self.deadline.elapsed + COMPILE_SECONDS > SCREEN_SHARE * 60 * self.deadline.minutes
        return is_late and all(screen.can_choose for screen in self.screens)

    def _advance_screen(self) -> None:
        for screen in self.screens:
            screen.advance()
        plans = [plan for screen in self.screens for plan in screen.plans]
        if is_late := self._screen_is_late():
            self.scheduler.withdraw()
        else:
            self.scheduler.add(plans)
        if not self.scheduler.active and (is_late or not any(plan.runs_left for plan in plans)):
            self._end_screen()
        self._store_choices()
        self._store.commit()

    def _end_screen(self) -> None:
        screens, self.screens = self.screens, []
        for screen in screens:
            screen.choose()
            counting = {run.run_id for plan in screen.plans for run in screen.comparable(plan)}
            others = self._store.runs(env=screen.env, phase="screen")
            self._store.supersede(run for run in others if run.run_id not in counting)
        if self._whole_space.is_auto("trials") and not self._has_time_to_search(screens):
            for screen in screens:
                screen.choices.searches = False
        self._store_choices()
        self.space = resume.as_it_stands(self._whole_space, self._store)
        self.plans = plans_of(self.space)
        self.recorder.follow(self.space, self.plans)
        self.scheduler.forget_plans()
        self.scheduler.add(self.plans)

    def _store_choices(self) -> None:
        self._store.set_meta(screened={env: each.model_dump(mode="json") for env, each in self._screened.items()})

    def _has_time_to_search(self, screens: Sequence[Screen]) -> bool:
        """Searches are given up before rounds, since few rounds give no verdict."""
        space, by_env = to_confirm(self._whole_space, self._screened), {screen.env: screen for screen in screens}
        seconds = 0.0
        for cell in (cell for cell in space.cells if cell.env in by_env):
            speed = by_env[cell.env].step_seconds(cell.info.larger_than or cell.arch)
            runs = pilots.FEWEST_ROUNDS * space.runs_of(cell) / space.search.repeats
            seconds += COMPILE_SECONDS + runs * (RUN_SECONDS + cell.steps * speed) / self._workers
        return seconds <= self.deadline.seconds_left()


def _seeds_tested(plan: SearchPlan) -> int:
    if (winner := plan.winner) is None:
        return 0
    return len(list(takewhile(lambda seed: plan.has_finished("test", winner, seed), plan.test_seeds)))
