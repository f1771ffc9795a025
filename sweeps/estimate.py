"""How long runs will take: a guess from their settings, which the runs that have trained then correct."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean

from analysis.cells import CellKey
from sweeps.engines.engine import Engine

START_SECONDS = 20.0  # of a sweep
COMPILE_SECONDS = 6.0
RUN_SECONDS = 0.7  # to start a run and to evaluate it
FLOPS_PER_SECOND = 30e9
HOST_STEP_SECONDS = 25e-6


@dataclass(frozen=True)
class CellWork:
    """The runs that one cell has left."""

    engine: Engine
    runs: int
    steps: int = 0  # of all of them
    shapes: int = 1  # the programs that they compile
    params: int = 0
    epochs: int = 1
    env_seconds: float = 0  # of one step, unless the environment steps inside the program

    @property
    def step_seconds(self) -> float:
        """On one CPU. Each weight costs 2 operations to act, and 6 in each epoch."""
        stepping = max(self.engine.step_seconds, self.env_seconds)
        return self.params * (2 + 6 * self.epochs) / FLOPS_PER_SECOND + stepping

    @property
    def overhead_seconds(self) -> float:
        """An engine either starts every run afresh, or compiles each shape once."""
        return self.runs * self.engine.run_seconds or min(self.shapes, self.runs) * COMPILE_SECONDS


class TimeEstimate:
    def __init__(self) -> None:
        self._step_seconds: dict[CellKey, float] = {}
        self._latest: dict[str, CellKey] = {}  # the cell that was timed last, by architecture
        self._overheads: deque[float] = deque(maxlen=30)

    @property
    def is_corrected(self) -> bool:
        return bool(self._step_seconds)

    def has_timed(self, cell: CellKey) -> bool:
        return cell in self._step_seconds

    def add_speed(self, cell: CellKey, step_seconds: float) -> None:
        self._step_seconds[cell] = (self._step_seconds.get(cell, step_seconds) + step_seconds) / 2
        self._latest[cell[0]] = cell

    def add_overhead(self, seconds: float) -> None:
        """What a run that has ended spent on anything but training."""
        self._overheads.append(max(seconds, 0))

    def cpu_seconds(self, work: Mapping[CellKey, CellWork], workers: int = 1) -> dict[CellKey, float]:
        """By cell. `work` must hold every cell that has been timed."""
        overheads = sorted(self._overheads)[:-workers]  # each worker's first run also pays for importing the backend
        per_run = fmean(overheads) if overheads else None
        return {
            cell: each.steps * self._corrected_step(cell, work)
            + (each.overhead_seconds if per_run is None else each.runs * per_run)
            for cell, each in work.items()
        }

    def _corrected_step(self, cell: CellKey, work: Mapping[CellKey, CellWork]) -> float:
        """A cell that has not been timed misses its guess like the latest of its architecture, or else of any."""
        timed, guess = self._step_seconds, work[cell].step_seconds
        if cell in timed or not timed:
            return timed.get(cell, guess)
        like = self._latest.get(cell[0]) or next(reversed(timed))
        its_guess = work[like].step_seconds
        # A faster machine speeds all arithmetic up. But what a small network takes beyond its guess is a fixed cost.
        return guess * timed[like] / its_guess if timed[like] < its_guess else guess + timed[like] - its_guess
