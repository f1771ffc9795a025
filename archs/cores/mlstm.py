from typing import Any

import numpy as np
from keras import ops
from pydantic import model_validator

from archs.backend import Tensor, scan
from archs.core import State
from archs.cores.blocks import (
    BlockDiagonal,
    BlockOptions,
    ResidualBlock,
    ShortConvolution,
    exponential_gates,
    join_heads,
    outer,
    recall,
    split_heads,
)
from archs.cores.recurrence import RecurrentLayer, Stacked
from archs.initializers import RandomNormal
from archs.layers import Linear, standardize

BLOCK = 4  # of the block-diagonal maps to q, k and v


class MLSTMBlock(ResidualBlock):
    """Each head has a matrix C from keys to values, and one pair of gates.

    u, z = linear maps of x;  w = silu(conv(u))
    q, k = maps of w;  v = a map of u;  i~, f~ = affine maps of [q, k, v];  k is then divided by sqrt(head width)
    m' = max(m + log sigmoid(f~), i~);  i = exp(i~ - m');  f = exp(m + log sigmoid(f~) - m')
    C = f C + i k v^T;  n = f n + i k;  h = C^T q / max(|n q|, exp(-m'))
    y = W ((LN(h) + g w) silu(z))
    """

    def __init__(self, inputs: int, options: Any) -> None:
        super().__init__(inputs, options.size)
        size, inner, self.heads = options.size, 2 * options.size, options.num_heads
        self.width, deviation = inner // self.heads, (0.4 / size) ** 0.5
        self.projection = Linear(size, 2 * inner, RandomNormal(stddev=deviation), bias=False)  # u and z
        self.convolution = ShortConvolution(inner)
        self.query, self.key, self.value = (BlockDiagonal(inner // BLOCK, BLOCK, BLOCK, deviation) for _ in range(3))
        self.gates = Linear(3 * inner, 2 * self.heads, "zeros")
        self.gates.bias.assign(np.r_[np.random.normal(0, 0.1, self.heads), np.linspace(3, 6, self.heads)])  # type: ignore[union-attr]
        self.scale = self.add_weight((inner,), "ones", name="scale")
        self.skip = self.add_weight((inner,), "ones", name="skip")  # g
        self.merge = Linear(inner, size, RandomNormal(stddev=2 / (options.layers * size**0.5)), bias=False)  # W
        matrix = (self.heads, self.width, self.width)
        self.state_shapes = (self.convolution.state_shape, matrix, matrix[:2], (self.heads, 1))
        self.built = True

    def mix(self, x: Tensor, keep: Tensor, state: State) -> tuple[Tensor, State]:
        def step(state: State, inputs: State) -> tuple[State, State]:
            (c, n, m), (q_t, k_t, v_t, raw_i, log_f, keep_t) = state, inputs
            i, f, m = exponential_gates(raw_i, m * keep_t + log_f)
            c = (f * keep_t)[..., None] * c + outer(i * k_t, v_t)
            n = f * keep_t * n + i * k_t
            size = ops.maximum(ops.abs(ops.sum(n * q_t, axis=-1, keepdims=True)), ops.exp(-m))
            return (c, n, m), (recall(c, q_t) / (size + 1e-6),)

        u, z = ops.split(self.projection.apply(x), 2, axis=-1)
        w, past = self.convolution.apply(u, keep, state[0])
        q, k, v = (join_heads(each) for each in (self.query.apply(w), self.key.apply(w), self.value.apply(u)))
        raw_i, raw_f = ops.split(self.gates.apply(ops.concatenate([q, k, v], axis=-1))[..., None], 2, axis=-2)
        by_head = (split_heads(each, self.heads) for each in (q, k * self.width**-0.5, v))
        cells, (h,) = scan(step, state[1:], (*by_head, raw_i, ops.log_sigmoid(raw_f), keep[..., None]))
        normed = join_heads(standardize(h)) * self.scale
        return self.merge.apply((normed + w * self.skip) * ops.silu(z)), (past, *cells)


class MLSTM(Stacked):
    """xLSTM's matrix memory: linear attention with exponential gates (Beck et al., 2024, arXiv 2405.04517)."""

    class Options(BlockOptions):
        @model_validator(mode="after")
        def _blocks_fit(self) -> Any:
            if 2 * self.size % BLOCK:
                raise ValueError(f"size {self.size} must be even")
            return self

    def make_layer(self, inputs: int) -> RecurrentLayer:
        return MLSTMBlock(inputs, self.options)
