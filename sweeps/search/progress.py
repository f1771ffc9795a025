"""A sweep's progress: one live display on a terminal, and plain lines anywhere else."""

import time
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from statistics import fmean

from rich.console import Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from analysis.cells import CellKey
from analysis.text import compact, number
from sweeps import terminal
from sweeps.activity import Stage
from sweeps.search.logs import describe
from sweeps.search.scheduler import ActiveRun, Scheduler

REFRESH_SECONDS = 0.5
HEARTBEAT_SECONDS = 60
MOST_RUNS_SHOWN = 12


class TimeEstimate:
    """The time left, from each cell's training speed and what recent runs spent on compiling and evaluating."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._step_seconds: dict[CellKey, float] = {}
        self._overheads: deque[float] = deque(maxlen=30)
        self._workers = 1

    def add(self, run: ActiveRun) -> None:
        """Learn from a run that has just ended."""
        if run.latest is not None and not run.resumed:
            self._measure(run)
            self._overheads.append(max((time.monotonic() - run.started) * run.share - run.latest.seconds, 0))

    def seconds_left(self) -> float | None:
        plans, active = self._scheduler.unfinished, self._scheduler.active.values()
        steps_left: Counter[CellKey] = Counter()
        for plan in plans.values():
            steps_left[plan.cell.key] += plan.runs_left * (plan.info.steps or 0)
        for run in active:
            if run.latest is not None:
                steps_left[run.spec.arch, run.spec.env] -= min(run.latest.steps, run.spec.config.steps)
                if (run.spec.arch, run.spec.env) not in self._step_seconds:
                    self._measure(run)
        if not self._step_seconds:
            return None
        known = self._step_seconds
        by_arch = {arch: cost for (arch, _), cost in known.items()}  # stands in for a cell that has not started
        overall = fmean(known.values())
        training = sum(left * known.get(cell, by_arch.get(cell[0], overall)) for cell, left in steps_left.items())
        runs_left = sum(plan.runs_left for plan in plans.values())
        self._workers = max(self._workers, round(sum(run.share for run in active)))
        # The first runs also pay for importing the backend.
        overheads = sorted(self._overheads)[: -self._workers] or [0.0]
        return (training + runs_left * fmean(overheads)) / max(min(self._workers, runs_left), 1)

    def _measure(self, run: ActiveRun) -> None:
        assert run.latest is not None
        cell, cost = (run.spec.arch, run.spec.env), run.latest.seconds / run.latest.steps
        self._step_seconds[cell] = (self._step_seconds.get(cell, cost) + cost) / 2


class Display:
    def __init__(self, scheduler: Scheduler, live: Live | None) -> None:
        self._scheduler = scheduler
        self._live = live
        self._estimate = TimeEstimate(scheduler)
        self._total = sum(plan.run_count for plan in scheduler.plans.values())
        self._started = self._last_shown = time.monotonic()

    def refresh(self) -> None:
        now = time.monotonic()
        ended, self._scheduler.ended = self._scheduler.ended, []
        for run, outcome in ended:
            self._estimate.add(run)
            if self._live is None:
                score = "" if outcome.score is None else f", score {outcome.score:.4g}"
                terminal.say(f"{self._summary()} | {describe(run.spec)}: {outcome.status}{score}")
                self._last_shown = now
        if self._live is not None and now - self._last_shown >= REFRESH_SECONDS:
            self._live.update(self._picture(), refresh=True)
            self._last_shown = now
        elif now - self._last_shown >= HEARTBEAT_SECONDS:
            stages = Counter(run.stage for run in self._scheduler.active.values())
            doing = ", ".join(f"{count} {stage}" for stage, count in sorted(stages.items()))
            terminal.say(f"{self._summary()} | {doing or 'waiting for workers'}")
            self._last_shown = now

    @property
    def _finished(self) -> int:
        return self._total - sum(plan.runs_left for plan in self._scheduler.unfinished.values())

    def _summary(self) -> str:
        left = self._estimate.seconds_left()
        estimate = f", about {terminal.duration(left)} left" if left else ""
        return f"{self._finished}/{self._total} runs in {terminal.duration(time.monotonic() - self._started)}{estimate}"

    def _picture(self) -> Group:
        heading = Table.grid(padding=(0, 2))
        heading.add_row(ProgressBar(self._total, self._finished, width=30), terminal.plain(self._summary()))
        active = self._scheduler.active.values()
        if not active:
            return Group(heading, terminal.plain("Waiting for workers"))
        rows = [
            (
                describe(run.spec),
                f"{compact(run.latest.steps)} of {compact(run.spec.config.steps)}" if run.latest else "",
                number(run.latest.return_last100) if run.latest else "",
                "" if run.stage is Stage.TRAINING else run.stage,
            )
            for run in islice(active, MOST_RUNS_SHOWN)
        ]
        return Group(heading, terminal.table([f"{len(active)} running", ">steps", ">return", ""], rows))


@contextmanager
def showing_progress(scheduler: Scheduler) -> Iterator[Display]:
    console = terminal.console()
    if not console.is_terminal or console.is_dumb_terminal:
        yield Display(scheduler, None)
        return
    with Live(console=console, auto_refresh=False, transient=True) as live:
        yield Display(scheduler, live)
