"""Fits steps, trials and seeds to the time. Trials are given up before steps, and steps before seeds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

SEEDS, FEWEST_SEEDS, MOST_SEEDS = 5, 3, 10
FEWEST_TRIALS, MOST_TRIALS = 3, 8  # a smaller search is little more than noise
WANTED_EPISODES = 5_000
WANTED_STEPS = (500_000, 5_000_000)  # the fewest and the most
TOO_SHORT = 0.2  # of the wanted steps
FEWEST_STEPS = 20_000
SHARE_PLANNED = 0.75  # of the time; the rest allows for a noisy timing, and for CPUs that idle at the end
FIXED_SECONDS = 40  # to start Ray and to write the report
RUN_SECONDS = 1  # to start a run and to save its policy


class Workload(NamedTuple):
    """One cell."""

    env: str
    episode_length: float
    start_seconds: float
    step_seconds: float
    evaluation_episodes: int
    steps: int | None  # if the user set them

    @property
    def wanted_steps(self) -> int:
        return self.steps or min(max(round(WANTED_EPISODES * self.episode_length), WANTED_STEPS[0]), WANTED_STEPS[1])

    def seconds(self, steps: float) -> float:
        """Of one run."""
        return RUN_SECONDS + self.step_seconds * (steps + self.evaluation_episodes * self.episode_length)


@dataclass(frozen=True)
class Budget:
    steps: dict[str, int]  # by environment
    trials: int  # 1 means no search: the preset's first guess is tested
    seeds: int
    seconds: float  # about how long it will take
    seconds_needed: float | None  # how long would do, if the time is too short to decide anything


@dataclass(frozen=True)
class Planner:
    cells: Sequence[Workload]
    at_once: int
    pack: int = 1

    def fit(self, seconds: float, trials: int | None = None, seeds: int | None = None) -> Budget:
        """Any `trials` and `seeds` that are given are kept."""

        def fits(trials: int, seeds: int, stretch: float = 1) -> bool:
            return self._allowance(trials, seeds, stretch) <= seconds

        is_too_short = not fits(trials or 1, seeds or SEEDS, TOO_SHORT)
        needed = self._allowance(trials or 1, seeds or SEEDS, 1) if is_too_short else None
        searches = range(FEWEST_TRIALS, MOST_TRIALS + 1)
        trials = trials or max((count for count in searches if fits(count, seeds or SEEDS)), default=1)
        more_seeds = range(SEEDS, MOST_SEEDS + 1) if trials == MOST_TRIALS else ()
        fewest = FEWEST_SEEDS if is_too_short else SEEDS
        seeds = seeds or max((count for count in more_seeds if fits(trials, count)), default=fewest)
        # The time is a straight line in the stretch.
        at_0, at_1 = self._allowance(trials, seeds, 0), self._allowance(trials, seeds, 1)
        stretch = (seconds - at_0) / (at_1 - at_0) if at_1 > at_0 else 1
        steps = {
            cell.env: cell.steps or _two_digits(max(cell.wanted_steps * stretch, FEWEST_STEPS)) for cell in self.cells
        }
        expected = FIXED_SECONDS + self._work(trials, seeds, [steps[cell.env] for cell in self.cells])
        return Budget(steps, trials, seeds, expected, needed)

    def _allowance(self, trials: int, seeds: int, stretch: float) -> float:
        """The seconds to allow if each run takes `stretch` times its wanted steps. Steps that the user set stay."""
        steps = [cell.steps or cell.wanted_steps * stretch for cell in self.cells]
        return FIXED_SECONDS + self._work(trials, seeds, steps) / SHARE_PLANNED

    def _work(self, trials: int, seeds: int, steps: Sequence[float]) -> float:
        # An empty place in a pack takes as long as a full one.
        jobs = math.ceil(seeds / self.pack) + (math.ceil(trials / self.pack) if trials > 1 else 0)
        job_seconds = [self.pack * cell.seconds(own) for cell, own in zip(self.cells, steps, strict=True)]
        starting = sum(cell.start_seconds for cell in self.cells)
        shared_out = (starting + jobs * sum(job_seconds)) / self.at_once
        # However many CPUs there are, a cell's test runs must wait for its search.
        return shared_out + (1 + (trials > 1)) * max(job_seconds) * (1 - 1 / self.at_once)


def _two_digits(number: float) -> int:
    unit = 10 ** (math.floor(math.log10(number)) - 1)
    return int(number // unit * unit)
