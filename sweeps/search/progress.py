"""A sweep's progress, as the driver sums it up and its caller shows it: live on a terminal, and in lines elsewhere."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice

from rich.console import Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from analysis.cells import CellKey
from analysis.text import compact, counted, number
from sweeps import terminal
from sweeps.activity import Stage
from sweeps.estimate import CellWork, TimeEstimate
from sweeps.search.dry_run import work_left
from sweeps.search.scheduler import ActiveRun
from sweeps.search.stages import Stages

REFRESH_SECONDS = 0.5
HEARTBEAT_SECONDS = 60
MOST_RUNS_SHOWN = 12


@dataclass(frozen=True)
class Status:
    finished: float  # runs, or under a deadline seconds
    total: float
    summary: str
    ended: list[str]  # a line for each run that has ended since the last status
    stages: Counter[Stage]  # of the runs under way
    rows: list[tuple[str, ...]]  # for the first few of them


class StatusReporter:
    """In the driver. It sends a status when a run has ended, and otherwise twice a second."""

    def __init__(self, stages: Stages, send: Callable[[Status], None]) -> None:
        self._stages, self._scheduler, self._send = stages, stages.scheduler, send
        self._work: dict[CellKey, CellWork] = {}
        self._estimate = TimeEstimate()
        self._workers = 1
        self._started, self._due = time.monotonic(), 0.0

    def refresh(self) -> None:
        now = time.monotonic()
        ended, self._scheduler.ended = self._scheduler.ended, []
        if not ended and now < self._due:
            return
        self._due = now + REFRESH_SECONDS
        lines = []
        for run, outcome in ended:
            if run.latest is not None and not run.resumed and run.spec.phase != "screen":
                self._estimate.add_speed(run.cell, run.latest.seconds / run.latest.steps)
                self._estimate.add_overhead((now - run.started) * run.share - run.latest.seconds)
            score = "" if outcome.score is None else f", score {outcome.score:.4g}"
            lines.append(f"{run.name}: {outcome.status}{score}")
        active = self._scheduler.active.values()
        rows = list(map(_row, islice(active, MOST_RUNS_SHOWN)))
        self._send(Status(*self._how_far(), lines, Counter(run.stage for run in active), rows))

    def _how_far(self) -> tuple[float, float, str]:
        stages, deadline = self._stages, self._stages.deadline
        if deadline.is_set:
            doing = "screening" if stages.screens else f"{counted(stages.whole_rounds(), 'round')} done"
            left = terminal.duration(max(60 * deadline.minutes - deadline.elapsed, 0))
            return deadline.elapsed, 60 * deadline.minutes, f"{doing}, {left} to the deadline"
        elapsed = terminal.duration(time.monotonic() - self._started)
        if stages.screens:
            return 0, 1, f"screening for {elapsed}"
        if len(self._work) < len(stages.space.cells):
            self._work = work_left(stages.plans) | self._work
        runs_left: Counter[CellKey] = Counter()
        for plan in self._scheduler.unfinished.values():
            runs_left[plan.cell.key] += plan.runs_left
        total, seconds = sum(plan.run_count for plan in stages.plans), self._seconds_left(runs_left)
        summary = f"{total - runs_left.total()}/{total} runs in {elapsed}"
        left = f", {'at least' if stages.space.climbs else 'about'} {terminal.duration(seconds)} left"
        return total - runs_left.total(), total, summary + left * bool(seconds)

    def _seconds_left(self, runs_left: Counter[CellKey]) -> float:
        active = self._scheduler.active.values()
        steps_done: Counter[CellKey] = Counter()
        for run in active:
            if run.latest is not None:
                steps_done[run.cell] += min(run.latest.steps, run.spec.config.steps)
                if not self._estimate.has_timed(run.cell):
                    self._estimate.add_speed(run.cell, run.latest.seconds / run.latest.steps)
        self._workers = max(self._workers, round(sum(run.share for run in active)))
        work = {
            cell: replace(
                each, runs=runs_left[cell], steps=each.steps * runs_left[cell] // each.runs - steps_done[cell]
            )
            for cell, each in self._work.items()
            if each.runs
        }
        seconds = sum(self._estimate.cpu_seconds(work, self._workers).values())
        return seconds / max(min(self._workers, runs_left.total()), 1) if self._estimate.is_corrected else 0


def what_is_left(stages: Stages) -> str:
    """As a launch begins."""
    left, total = sum(plan.runs_left for plan in stages.plans), sum(plan.run_count for plan in stages.plans)
    work = "a screen and then fresh searches" if stages.screens else f"{left} of {total} runs to do"
    if stages.is_over:
        work = "whose minutes are used up (`memsweep resume --minutes` goes on)"
    elif stages.deadline.is_set:
        work = "further rounds" if stages.fills_time and not stages.screens else work
        work += f" within {stages.deadline.minutes:g} min"
    return f"{counted(len(stages.space.cells), 'cell')}, {work}"


def _row(run: ActiveRun) -> tuple[str, ...]:
    steps = f"{compact(run.latest.steps)} of {compact(run.spec.config.steps)}" if run.latest else ""
    recent = number(run.latest.return_last100) if run.latest else ""
    return run.name, steps, recent, "" if run.stage is Stage.TRAINING else str(run.stage)


@contextmanager
def showing_progress() -> Iterator[Callable[[Status], None]]:
    """In the driver's caller. Gives the function that shows a status."""
    console = terminal.console()
    if console.is_terminal and not console.is_dumb_terminal:
        with Live(console=console, auto_refresh=False, transient=True) as live:
            yield lambda status: live.update(picture(status), refresh=True)
        return
    last_shown = time.monotonic()

    def show_lines(status: Status) -> None:
        nonlocal last_shown
        if status.ended or time.monotonic() - last_shown >= HEARTBEAT_SECONDS:
            doing = ", ".join(f"{count} {stage}" for stage, count in sorted(status.stages.items()))
            for line in status.ended or [doing or "waiting for workers"]:
                terminal.say(f"{status.summary} | {line}")
            last_shown = time.monotonic()

    yield show_lines


def picture(status: Status) -> Group:
    heading = Table.grid(padding=(0, 2))
    heading.add_row(ProgressBar(status.total, status.finished, width=30), terminal.plain(status.summary))
    if not status.rows:
        return Group(heading, terminal.plain("Waiting for workers"))
    return Group(heading, terminal.table([f"{status.stages.total()} running", ">steps", ">return", ""], status.rows))
