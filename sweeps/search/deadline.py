"""`minutes`: by when the report must be written, and whether that leaves time for one round."""

import math
import time
from dataclasses import dataclass, replace

from analysis.errors import InputError
from analysis.text import counted
from sweeps.estimate import START_SECONDS, TimeEstimate
from sweeps.search.dry_run import cell_work
from sweeps.search.options import LaunchOptions
from sweeps.space import Space

REPORT_SECONDS, REPORT_SECONDS_AN_ENV, REPORT_SECONDS_A_RUN = 7.0, 3.0, 0.01
SENDING_SECONDS = 15.0  # for a tracker to get the last runs and the report
FEWEST_STEPS = 8192  # that a screen is expected to choose
HOPELESS = 0.6  # of the estimated time; the estimate is rough, so anything more is tried


@dataclass(frozen=True)
class Deadline:
    """Without `minutes`, it never comes."""

    minutes: float
    started: float  # a reading of `time.monotonic`
    report_seconds: float

    @classmethod
    def of(cls, space: Space, options: LaunchOptions) -> "Deadline":
        report_seconds = REPORT_SECONDS + REPORT_SECONDS_AN_ENV * len(space.envs)
        report_seconds += SENDING_SECONDS if options.track else 0
        return cls(options.minutes or space.minutes or math.inf, options.started, report_seconds)

    @property
    def is_set(self) -> bool:
        return self.minutes < math.inf

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.started

    def seconds_left(self, runs: int = 0) -> float:
        """To train, before a report on so many runs has to begin."""
        return 60 * self.minutes - self.elapsed - self.report_seconds - REPORT_SECONDS_A_RUN * runs


def refuse_too_few_minutes(space: Space, deadline: Deadline, workers: int) -> None:
    """A new sweep needs the time for one round, and with a screen for its pilots too."""
    work = {}
    for cell in space.cells:
        runs = space.runs_of(cell) // space.search.repeats - (space.test.seeds - 1) * (space.search.repeats == 1)
        work[cell.key] = cell_work(cell, runs)
        if space.screen:
            runs = 1 + (1 if space.is_auto("trials") else runs)
            steps = runs * cell.value("steps", default=FEWEST_STEPS)
            work[cell.key] = replace(work[cell.key], runs=runs, shapes=2, steps=steps)
    seconds = sum(TimeEstimate().cpu_seconds(work).values()) / min(workers, len(work))
    needed = (deadline.elapsed + START_SECONDS + seconds + deadline.report_seconds) / 60
    if deadline.minutes < HOPELESS * needed:
        least = math.ceil(2 * needed) / 2 if needed < 5 else math.ceil(needed)
        raise InputError(
            f"--minutes {deadline.minutes:g} is too short for one round of {counted(len(work), 'cell')}, with "
            f"{counted(workers, 'run')} at a time. The least that would do is about --minutes {least:g}."
        )
