"""Uniform noise for several runs at once, each from its own generator."""

from collections.abc import Sequence

import numpy as np

DRAWS_AHEAD = 32  # so that Python visits a run's generator only once in so many steps


class Noise:
    """Each run gets the numbers that `generator.random((copies, size), np.float32)` would give it, call after call."""

    def __init__(self, generators: Sequence[np.random.Generator], copies: int, size: int) -> None:
        self._generators = generators
        self._ahead = np.empty((len(generators), DRAWS_AHEAD, copies, size), np.float32)
        self._used = np.full(len(generators), DRAWS_AHEAD)

    def draw(self, wanted: np.ndarray | None = None) -> np.ndarray:
        """`[runs * copies, size]`. A run that has no copy in the mask `wanted` will get the same numbers again."""
        runs, _, copies, size = self._ahead.shape
        for run in np.flatnonzero(self._used == DRAWS_AHEAD).tolist():
            self._generators[run].random(dtype=np.float32, out=self._ahead[run])
            self._used[run] = 0
        drawn = self._ahead[np.arange(runs), self._used]
        self._used += 1 if wanted is None else wanted.reshape(runs, copies).any(axis=1)
        return drawn.reshape(runs * copies, size)
