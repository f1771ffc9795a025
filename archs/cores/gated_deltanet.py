from typing import Any

import numpy as np
from keras import ops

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


class GatedDeltaBlock(ResidualBlock):
    """Each head has a matrix S from keys to values, which are twice as wide.

    q, k, v = silu(conv(linear maps of x)), with q and k scaled to length 1
    alpha = exp(-exp(a) softplus(w' x + b));  beta = sigmoid(w x)
    S = alpha S;  S = S + beta k (v - S^T k)^T
    y = W (RMS(S^T q / sqrt(key width)) silu(G x))
    """

    def __init__(self, inputs: int, options: Any) -> None:
        super().__init__(inputs, options.size)
        size, self.heads, self.key_width = options.size, options.num_heads, options.size // options.num_heads
        self.projection = Linear(size, 4 * size, bias=False)  # q, k and v
        self.convolution = ShortConvolution(4 * size)
        self.strength = Linear(size, self.heads, bias=False)  # w
        self.step_size = Linear(size, self.heads)  # w' and b
        self.step_size.bias.assign(step_size_bias(self.heads))  # type: ignore[union-attr]
        self.log_rate = self.weight_from(np.log(16 * (1 - np.random.uniform(size=self.heads))), "log_rate")  # a
        self.scale = self.add_weight((2 * self.key_width,), "ones", name="scale")
        self.gate = Linear(size, 2 * size, bias=False)  # G
        self.merge = Linear(2 * size, size, bias=False)  # W
        self.state_shapes = (self.convolution.state_shape, (self.heads, self.key_width, 2 * self.key_width))
        self.built = True

    def mix(self, x: Tensor, keep: Tensor, state: State) -> tuple[Tensor, State]:
        def step(s: Tensor, inputs: State) -> tuple[Tensor, State]:
            q_t, k_t, v_t, alpha_t, beta_t = inputs
            s = alpha_t[..., None, None] * s
            s = s + outer(k_t, beta_t[..., None] * (v_t - recall(s, k_t)))
            return s, (recall(s, q_t),)

        convolved, past = self.convolution.apply(self.projection.apply(x), keep, state[0])
        q, k, v = ops.split(split_heads(convolved, self.heads), [self.key_width, 2 * self.key_width], axis=-1)
        alpha = ops.exp(-ops.exp(self.log_rate) * ops.softplus(self.step_size.apply(x))) * keep
        beta = ops.sigmoid(self.strength.apply(x))
        s, (read,) = scan(step, state[1], (_of_length_one(q), _of_length_one(k), v, alpha, beta))
        normed = join_heads(rms_normalize(read * self.key_width**-0.5) * self.scale)
        return self.merge.apply(normed * ops.silu(self.gate.apply(x))), (past, s)


def _of_length_one(x: Tensor) -> Tensor:
    return x * ops.rsqrt(ops.sum(ops.square(x), axis=-1, keepdims=True) + 1e-6)


class GatedDeltaNet(Stacked):
    """Linear attention that forgets, and overwrites a key's old value (Yang et al., 2024, arXiv 2412.06464)."""

    Options = BlockOptions

    def make_layer(self, inputs: int) -> RecurrentLayer:
        return GatedDeltaBlock(inputs, self.options)
