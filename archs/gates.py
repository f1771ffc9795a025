"""The gates g(x, y) that replace a transformer's residual sums (Parisotto et al., 2019, arXiv 1910.06764)."""

from typing import Literal

import numpy as np
from keras import ops

from archs.layers import Linear, Module, sigmoid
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
        reset = sigmoid(w[0](y) + w[1](x))
        update = sigmoid(w[2](y) + w[3](x) - self.offset)
        return x + update * (ops.tanh(w[4](y) + w[5](reset * x)) - x)
