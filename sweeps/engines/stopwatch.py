"""Splitting an iteration of a library that does not time its own parts."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field


class Stopwatch:
    """Adds up the time spent inside its `with` blocks."""

    seconds = 0.0

    def __enter__(self) -> None:
        self._started = time.perf_counter()

    def __exit__(self, *exception: object) -> None:
        self.seconds += time.perf_counter() - self._started


@dataclass
class IterationTimer:
    rollout: Stopwatch = field(default_factory=Stopwatch)
    env_step: Stopwatch = field(default_factory=Stopwatch)  # runs inside the rollout

    def split(self, iterate: Callable[[], tuple[int, float]]) -> tuple[float, float, float]:
        """One iteration's seconds in the environment, in the rest of the rollout, and in the rest of the iteration."""
        self.rollout.seconds = self.env_step.seconds = 0.0
        _, seconds = iterate()
        return self.env_step.seconds, self.rollout.seconds - self.env_step.seconds, seconds - self.rollout.seconds
