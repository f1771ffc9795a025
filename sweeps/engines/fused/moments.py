"""Running means and variances, for normalising observations and rewards."""

from typing import NamedTuple

import numpy as np
from keras import ops

from archs.backend import Tensor


class Moments(NamedTuple):
    samples: Tensor
    mean: Tensor
    variance: Tensor

    @classmethod
    def empty(cls, shape: tuple[int, ...]) -> "Moments":
        return cls(np.float32(0), np.zeros(shape, np.float32), np.zeros(shape, np.float32))

    def including(self, batch: Tensor) -> "Moments":
        """Merge in `[T, B, ...]` (Chan et al., 1979)."""
        mean, variance = ops.mean(batch, (0, 1)), ops.var(batch, (0, 1))
        added = float(batch.shape[0] * batch.shape[1])
        share, shift = added / (self.samples + added), mean - self.mean
        merged = (1 - share) * self.variance + share * variance + share * (1 - share) * ops.square(shift)
        return Moments(self.samples + added, self.mean + share * shift, merged)

    @property
    def deviation(self) -> Tensor:
        return ops.sqrt(self.variance + 1e-8)
