import math
from typing import Any

import numpy as np
from keras import ops
from pydantic import Field, model_validator

from archs.backend import Tensor
from archs.core import State
from archs.cores.recurrence import RecurrentLayer, Stacked, StackOptions, linear_recurrence
from archs.initializers import RandomNormal
from archs.layers import LayerNorm, Linear


class LRULayer(RecurrentLayer):
    def __init__(self, inputs: int, options: Any) -> None:
        super().__init__()
        size = options.size
        self.state_shapes = ((size,), (size,))
        radius = np.sqrt(np.random.uniform(options.r_min**2, options.r_max**2, size))
        phase = options.max_phase * (1 - np.random.uniform(size=size))
        self.log_rate = self.weight_from(np.log(-np.log(radius)), "log_rate")
        self.log_phase = self.weight_from(np.log(phase), "log_phase")
        self.log_gain = self.weight_from(np.log(np.sqrt(1 - radius**2)), "log_gain")
        self.skip = self.weight_from(np.random.standard_normal(size), "skip")
        self.resize = Linear(inputs, size) if inputs != size else None
        self.norm = LayerNorm(size)
        self.write = Linear(size, 2 * size, RandomNormal(stddev=(2 * size) ** -0.5), bias=False)
        self.read = Linear(2 * size, size, RandomNormal(stddev=size**-0.5), bias=False)
        self.mix = Linear(size, 2 * size)
        self.built = True

    def unroll(self, x: Tensor, keep: Tensor, state: State) -> tuple[Tensor, State]:
        x = x if self.resize is None else self.resize.apply(x)
        normed = self.norm.apply(x)
        radius, phase = ops.exp(-ops.exp(self.log_rate)), ops.exp(self.log_phase)
        decay = (keep * (radius * ops.cos(phase)), keep * (radius * ops.sin(phase)))
        drive = tuple(part * ops.exp(self.log_gain) for part in ops.split(self.write.apply(normed), 2, axis=-1))
        real, imaginary = linear_recurrence(decay, drive, state)
        # The real part of C h is linear in both halves of h, so one real matrix stands for the complex C.
        recalled = self.read.apply(ops.concatenate([real, imaginary], axis=-1)) + normed * self.skip
        value, gate = ops.split(self.mix.apply(ops.gelu(recalled, approximate=True)), 2, axis=-1)
        return x + value * ops.sigmoid(gate), (real[-1], imaginary[-1])


class LRU(Stacked):
    """Linear recurrent unit in its residual block (Orvieto et al., 2023, arXiv 2303.06349)."""

    class Options(StackOptions):
        r_min: float = Field(0.5, gt=0, lt=1, description="Smallest initial eigenvalue radius")
        r_max: float = Field(0.99, gt=0, lt=1, description="Largest initial eigenvalue radius")
        max_phase: float = Field(2 * math.pi, gt=0, le=2 * math.pi, description="Largest initial eigenvalue phase")

        @model_validator(mode="after")
        def _ring_is_ordered(self) -> Any:
            if self.r_min > self.r_max:
                raise ValueError(f"r_min {self.r_min} must not exceed r_max {self.r_max}")
            return self

    def make_layer(self, inputs: int) -> RecurrentLayer:
        return LRULayer(inputs, self.options)
