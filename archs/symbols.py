"""A shortcut for inputs that take only a few values, such as a `Discrete` observation.

Until the memory mixes steps, a layer's output depends on the step's symbol alone. So the layer runs once per symbol,
and each step looks its row up. The result is an ordinary tensor that also carries its table, as Keras carries a mask.
Any other operation on it gives a tensor without one, so code that knows nothing of this stays right.
"""

import itertools
from collections.abc import Callable, Sequence
from math import prod
from typing import NamedTuple

import numpy as np
from keras import ops

from archs.kernels import product
from archs.timeloop import Tensor


class Lookup(NamedTuple):
    chosen: Tensor  # [T * B, symbols], one-hot
    row: Tensor  # [T * B], the same as numbers
    table: Tensor  # [symbols, D]


def every_combination(parts: Sequence[np.ndarray], most: int) -> np.ndarray | None:
    """Each way to put one row of every part side by side, or None if there are more than `most`."""
    if prod(map(len, parts)) > most:
        return None
    return np.array([np.concatenate(rows) for rows in itertools.product(*parts)], "float32")


def with_symbols(x: Tensor, symbols: np.ndarray | None) -> Tensor:
    """Note that each step of `x` `[T, B, D]` is one of the rows of `symbols`, which hold only 0 and 1."""
    length, batch, width = x.shape
    if symbols is None or batch is None or length * batch < 2 * len(symbols):
        return x
    agreement = ops.matmul(ops.reshape(x, (-1, width)), 2 * symbols.T - 1)
    chosen = ops.cast(agreement == symbols.sum(axis=1), "float32")
    x._lookup = Lookup(chosen, ops.argmax(chosen, axis=-1), ops.convert_to_tensor(symbols))
    return x


def lookup_of(x: Tensor) -> Lookup | None:
    return getattr(x, "_lookup", None)


def stepwise(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """`function(x)`, for a function that treats each step alone and works along the last axis."""
    lookup = lookup_of(x)
    if lookup is None:
        return function(x)
    table = function(lookup.table)
    # XLA merges a gather into the next kernel, which suits acting, but its gradient is far slower than a product's.
    if x.shape[0] > 1:
        rows = product(ops.cast(lookup.chosen, table.dtype), table)
    else:
        rows = ops.take(table, lookup.row, axis=0)
    result = ops.reshape(rows, (*x.shape[:-1], table.shape[-1]))
    result._lookup = lookup._replace(table=table)
    return result
