"""A core of your own. Sweep it with `python sweeps/run.py --space examples/my_core.yaml`."""

from typing import Any

from keras import ops
from pydantic import BaseModel, Field

import archs


class LeakyElman(archs.Core):
    """h = (1 - leak) h + leak tanh(W x + U h + b)"""

    class Options(BaseModel):
        size: int = Field(32, ge=1)
        leak: float = Field(0.5, gt=0, le=1)

    def build(self, input_shape: tuple[Any, ...]) -> None:
        self.output_size = size = self.options.size
        self.w = self.add_weight((input_shape[-1], size), "glorot_uniform", name="w")
        self.u = self.add_weight((size, size), "orthogonal", name="u")
        self.b = self.add_weight((size,), "zeros", name="bias")

    def initial_state(self, batch_size: int) -> tuple[Any, ...]:
        return (ops.zeros((batch_size, self.output_size)),)

    def unroll(self, x: Any, first: Any, state: tuple[Any, ...]) -> tuple[Any, tuple[Any, ...]]:
        def step(h: Any, inputs: tuple[Any, Any]) -> tuple[Any, tuple[Any]]:
            projected, starts = inputs
            h = ops.where(starts[:, None], 0.0, h)
            h += self.options.leak * (ops.tanh(projected + ops.matmul(h, self.u)) - h)
            return h, (h,)

        h, (outputs,) = archs.scan(step, state[0], (ops.matmul(x, self.w) + self.b, first))
        return outputs, (h,)
