"""Several small tensors side by side in one float32 table.

Each tensor that a program gathers from or writes to costs another kernel to compile.
"""

import math
from typing import Any

import tensorflow as tf

from archs.timeloop import Tensor


class Columns:
    def __init__(self, example: Any, axes: int) -> None:
        """`example` is a nest of tensors. They share their first `axes` axes, which may differ in later calls."""
        self._nest, self._axes = tf.nest.map_structure(lambda _: None, example), axes
        self._parts = [(tuple(part.shape[axes:]), part.dtype) for part in tf.nest.flatten(example)]
        self._widths = [math.prod(shape) for shape, _ in self._parts]
        self.width = sum(self._widths)

    def join(self, nest: Any) -> Tensor:
        parts = zip(tf.nest.flatten(nest), self._widths, strict=True)
        return tf.concat([tf.reshape(tf.cast(x, tf.float32), (*x.shape[: self._axes], n)) for x, n in parts], -1)

    def split(self, table: Tensor) -> Any:
        parts = zip(tf.split(table, self._widths, -1), self._parts, strict=True)
        flat = [tf.reshape(tf.cast(x, dtype), (*table.shape[:-1], *shape)) for x, (shape, dtype) in parts]
        return tf.nest.pack_sequence_as(self._nest, flat)
