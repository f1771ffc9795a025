"""A table for inputs that take only a few values, such as a `Discrete` observation.

Until the memory mixes steps, a layer's output depends on the step's symbol alone. So the layer runs once for each
symbol, and each step looks its row up.
"""

import itertools
from collections.abc import Callable
from math import prod
from typing import NamedTuple

import numpy as np
from keras import ops

from archs.backend import Tensor
from archs.cpu.kernels import product
from archs.network import Substitutes, Tower
from archs.spec import NetworkSpec


class Lookup(NamedTuple):
    """A sequence `[T, B, D]`, each of whose steps is a row of `table`."""

    table: Tensor  # [symbols, D]
    symbol: Tensor  # [T, B], each step's row
    one_hot: Tensor  # [T * B, symbols], the same


Steps = Tensor  # or a Lookup


def stepwise(function: Callable[[Tensor], Tensor], x: Steps) -> Steps:
    """`function(x)`, for a function that treats each step alone and works along the last axis."""
    return x._replace(table=function(x.table)) if isinstance(x, Lookup) else function(x)


def dense(x: Steps) -> Tensor:
    if not isinstance(x, Lookup):
        return x
    # XLA merges a gather into the next kernel, which suits acting, but its gradient is far slower than a product's.
    if x.symbol.shape[0] == 1:
        return ops.take(x.table, x.symbol, axis=0)
    rows = product(ops.cast(x.one_hot, x.table.dtype), x.table)
    return ops.reshape(rows, (*x.symbol.shape, x.table.shape[-1]))


class TakesLookups:
    """Marks a core whose `unroll` also takes a `Lookup`."""


class SymbolTower(Tower):
    def __init__(self, spec: NetworkSpec, vector_size: int, substitutes: Substitutes) -> None:
        super().__init__(spec, vector_size, substitutes)
        is_useful = isinstance(self.core, TakesLookups)
        self.symbols = possible_inputs(spec, most=self.encoder.output_size // 2) if is_useful else None

    def encode(self, x: Tensor) -> Steps:
        length, batch, width = x.shape
        if self.symbols is None or length * batch < 2 * len(self.symbols):
            return super().encode(x)
        # Inputs hold only 0 and 1, so this product reaches a symbol's count of ones only where the step is that symbol.
        agreement = ops.matmul(ops.reshape(x, (-1, width)), 2 * self.symbols.T - 1)
        one_hot = ops.cast(agreement == self.symbols.sum(axis=1), "float32")
        symbol = ops.reshape(ops.argmax(one_hot, axis=-1), (length, batch))
        return Lookup(super().encode(ops.convert_to_tensor(self.symbols)), symbol, one_hot)


def possible_inputs(spec: NetworkSpec, most: int) -> np.ndarray | None:
    """Every input that the encoder can get, or None if there are more than `most`."""
    interface, model = spec.interface, spec.model
    if model.encoder or model.prev_rewards or any(field.kind != "categorical" for field in interface.fields):
        return None
    if model.prev_actions and interface.continuous_size:
        return None
    # Each part is one-hot. An earlier action has one more value, all zeros, for "none yet".
    shapes = [(size, size) for field in interface.fields for size in field.sizes]
    shapes += [(size + 1, size) for size in interface.choice_sizes * model.prev_actions]
    if prod(values for values, _ in shapes) > most:
        return None
    combinations = itertools.product(*(np.eye(*shape) for shape in shapes))
    return np.array([np.concatenate(parts) for parts in combinations], "float32")
