"""Cutting a rollout into the sequences that minibatches are drawn from."""

import math
from typing import Any

import tensorflow as tf

from archs.timeloop import Tensor


class Sequences:
    """Holds nested `[chunks * length, B, ...]` tensors. Sequence `c * B + b` is chunk c of copy b.

    All but the images share one table, because each gather and transpose is another kernel to compile.
    """

    def __init__(self, rollout: Any, length: int) -> None:
        self._rollout, self._parts = rollout, tf.nest.flatten(rollout)
        steps, copies = self._parts[0].shape[:2]
        columns = [
            tf.reshape(tf.cast(part, tf.float32), (steps * copies, math.prod(part.shape[2:])))
            for part in self._parts
            if not _is_image(part)
        ]
        self._table, self._widths = tf.concat(columns, 1), [column.shape[1] for column in columns]
        self._length, self._copies = length, copies

    def take(self, chosen: Tensor) -> Any:
        """The same nest, as `[length, len(chosen), ...]`."""
        first_rows = chosen // self._copies * (self._length * self._copies) + chosen % self._copies
        rows = tf.range(self._length)[:, None] * self._copies + first_rows
        columns = iter(tf.split(tf.gather(self._table, rows), self._widths, axis=2))
        parts = [
            tf.gather(tf.reshape(part, (-1, *part.shape[2:])), rows)
            if _is_image(part)
            else tf.reshape(tf.cast(next(columns), part.dtype), (*rows.shape, *part.shape[2:]))
            for part in self._parts
        ]
        return tf.nest.pack_sequence_as(self._rollout, parts)


def _is_image(part: Tensor) -> bool:
    return len(part.shape) > 3
