"""Running means and variances, for normalising observations and rewards."""

from typing import NamedTuple

import tensorflow as tf

from archs.timeloop import Tensor


class Moments(NamedTuple):
    samples: Tensor
    mean: Tensor
    variance: Tensor

    @classmethod
    def empty(cls, shape: tuple[int, ...]) -> "Moments":
        return cls(tf.zeros(()), tf.zeros(shape), tf.zeros(shape))

    def including(self, batch: Tensor) -> "Moments":
        """Merge in `[T, B, ...]` (Chan et al., 1979)."""
        mean, variance = tf.nn.moments(batch, (0, 1))
        added = float(batch.shape[0] * batch.shape[1])
        share, shift = added / (self.samples + added), mean - self.mean
        merged = (1 - share) * self.variance + share * variance + share * (1 - share) * tf.square(shift)
        return Moments(self.samples + added, self.mean + share * shift, merged)

    @property
    def deviation(self) -> Tensor:
        return tf.sqrt(self.variance + 1e-8)
