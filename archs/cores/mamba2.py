from typing import Any

import numpy as np
from keras import ops
from pydantic import Field

from archs.backend import Tensor, scan
from archs.core import State
from archs.cores.blocks import (
    BlockOptions,
    ResidualBlock,
    ShortConvolution,
    join_heads,
    outer,
    recall,
    rms_normalize,
    split_heads,
    step_size_bias,
)
from archs.cores.recurrence import RecurrentLayer, Stacked
from archs.layers import Linear


class Mamba2Block(ResidualBlock):
    """All heads share B and C. Each has its own matrix S, and one number each for dt, a, b and D.

    z, u, B, C, dt = linear maps of x
    u, B, C = silu(conv(u, B, C))
    delta = softplus(dt + b)
    S = exp(-delta exp(a)) S + delta B u^T
    y = W RMS((S^T C + D u) silu(z))
    """

    def __init__(self, inputs: int, options: Any) -> None:
        super().__init__(inputs, options.size)
        inner, self.heads, self.state_size = 2 * options.size, options.num_heads, options.state_size
        self.gate = Linear(options.size, inner, bias=False)  # z
        self.projection = Linear(options.size, inner + 2 * self.state_size, bias=False)  # u, B and C
        self.step_size = Linear(options.size, self.heads)  # dt and b
        self.step_size.bias.assign(step_size_bias(self.heads))  # type: ignore[union-attr]
        self.convolution = ShortConvolution(inner + 2 * self.state_size)
        self.log_rate = self.weight_from(np.log(np.random.uniform(1, 16, self.heads)), "log_rate")  # a
        self.skip = self.add_weight((self.heads,), "ones", name="skip")  # D
        self.scale = self.add_weight((inner,), "ones", name="scale")
        self.merge = Linear(inner, options.size, bias=False)  # W
        self.state_shapes = (self.convolution.state_shape, (self.heads, self.state_size, inner // self.heads))
        self.built = True

    def mix(self, x: Tensor, keep: Tensor, state: State) -> tuple[Tensor, State]:
        def step(s: Tensor, inputs: State) -> tuple[Tensor, State]:
            decay_t, written_t, b_t, c_t = inputs
            s = decay_t[..., None, None] * s + outer(b_t, written_t)
            return s, (recall(s, c_t),)

        convolved, past = self.convolution.apply(self.projection.apply(x), keep, state[0])
        b, c, u = ops.split(convolved, [self.state_size, 2 * self.state_size], axis=-1)
        b, c = (ops.repeat(shared[:, :, None], self.heads, axis=2) for shared in (b, c))
        u, delta = split_heads(u, self.heads), ops.softplus(self.step_size.apply(x))
        decay = ops.exp(-delta * ops.exp(self.log_rate)) * keep
        s, (read,) = scan(step, state[1], (decay, delta[..., None] * u, b, c))
        gated = join_heads(read + u * self.skip[:, None]) * ops.silu(self.gate.apply(x))
        return self.merge.apply(rms_normalize(gated) * self.scale), (past, s)


class Mamba2(Stacked):
    """A selective state space with one decay for each head (Dao and Gu, 2024, arXiv 2405.21060)."""

    class Options(BlockOptions):
        num_heads: int = Field(8, ge=1, le=256, description="Heads")
        state_size: int = Field(16, ge=1, le=1024, description="Numbers of state for each channel")

    def make_layer(self, inputs: int) -> RecurrentLayer:
        return Mamba2Block(inputs, self.options)
