"""Several small tensors side by side in one float32 table.

Each tensor that a program gathers from or writes to costs another kernel to compile.
"""

import math
from itertools import accumulate
from typing import Any

from keras import ops, tree

from archs.backend import Tensor


class Columns:
    def __init__(self, example: Any, axes: int) -> None:
        """`example` is a nest of tensors. They share their first `axes` axes, which may differ in later calls."""
        self._nest, self._axes = tree.map_structure(lambda _: 0, example), axes
        self._parts = [(tuple(part.shape[axes:]), part.dtype) for part in tree.flatten(example)]
        self._widths = [math.prod(shape) for shape, _ in self._parts]

    def join(self, nest: Any) -> Tensor:
        parts = zip(tree.flatten(nest), self._widths, strict=True)
        return ops.concatenate([ops.reshape(ops.cast(x, "float32"), (*x.shape[: self._axes], n)) for x, n in parts], -1)

    def split(self, table: Tensor) -> Any:
        parts = zip(ops.split(table, list(accumulate(self._widths[:-1])), -1), self._parts, strict=True)
        flat = [ops.reshape(ops.cast(x, dtype), (*table.shape[:-1], *shape)) for x, (shape, dtype) in parts]
        return tree.pack_sequence_as(self._nest, flat)
