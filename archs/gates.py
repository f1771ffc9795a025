"""The gates g(x, y) that replace a transformer's residual sums (Parisotto et al., 2019, arXiv 1910.06764)."""

from typing import Literal

import numpy as np
from keras import ops

from archs.layers import Linear, Module, sigmoid
from archs.symbols import stepwise
from archs.timeloop import Tensor

GateName = Literal["gru", "input", "output", "highway", "sigtanh"]
_MATRICES = {"sum": 0, "input": 1, "output": 1, "highway": 1, "sigtanh": 2, "gru": 6}
_INITIAL_OFFSET = {"output": 1.0, "highway": 1.0, "sigtanh": 1.0, "gru": 2.0}


class Gate(Module):
    """Joins the stream x and a sublayer's output y. A positive offset starts the gate near the identity on x."""

    def __init__(self, kind: str, size: int, offset: float | None) -> None:
        super().__init__()
        self.kind = kind
        self.maps = [Linear(size, size, bias=False) for _ in range(_MATRICES[kind])]
        if kind in _INITIAL_OFFSET:
            self.offset = self.weight_from(np.full(size, _INITIAL_OFFSET[kind] if offset is None else offset), "offset")
        self.built = True

    def apply(self, x: Tensor, y: Tensor) -> Tensor:
        w = [linear.apply for linear in self.maps]
        match self.kind:
            case "sum":
                return x + y
            case "input":
                return sigmoid(w[0](x)) * x + y
            case "output":
                return x + sigmoid(w[0](x) - self.offset) * y
            case "highway":
                return y + sigmoid(w[0](x) + self.offset) * (x - y)
            case "sigtanh":
                return x + sigmoid(w[0](y) - self.offset) * ops.tanh(w[1](y))
        (y_reset, y_update, y_candidate), (x_reset, x_update) = self._each(y, (0, 2, 4)), self._each(x, (1, 3))
        reset, update = sigmoid(y_reset + x_reset), sigmoid(y_update + x_update - self.offset)
        return x + update * (ops.tanh(y_candidate + w[5](reset * x)) - x)

    def _each(self, x: Tensor, indices: tuple[int, ...]) -> list[Tensor]:
        """One wide product is faster for a single step, and slower for a sequence."""
        if x.shape[0] != 1:
            return [self.maps[index].apply(x) for index in indices]
        kernel = ops.concatenate([self.maps[index].kernel for index in indices], axis=1)
        return ops.split(stepwise(lambda x: self.matmul(x, kernel), x), len(indices), axis=-1)
