from typing import Any

import numpy as np
from keras import ops

from archs.backend import Tensor, scan
from archs.core import State
from archs.cores.blocks import (
    BlockDiagonal,
    BlockOptions,
    ResidualBlock,
    ShortConvolution,
    exponential_gates,
    join_heads,
)
from archs.cores.recurrence import RecurrentLayer, Stacked
from archs.layers import standardize

LOG_OF_NOTHING = -1e9


class SLSTMBlock(ResidualBlock):
    """W and R are block-diagonal, with a block for each head. The gates i and f read silu(conv(x)) in place of x.

    i~, f~, z~, o~ = W x + R h + b
    m' = max(m + log sigmoid(f~), i~), or i~ on an episode's first step
    i = exp(i~ - m');  f = exp(m + log sigmoid(f~) - m')
    c = f c + i tanh(z~);  n = f n + i;  h = sigmoid(o~) c / n
    y = h, normalised within each head
    """

    def __init__(self, inputs: int, options: Any) -> None:
        super().__init__(inputs, options.size)
        heads, width, deviation = options.num_heads, options.size // options.num_heads, (0.4 / options.size) ** 0.5
        self.convolution = ShortConvolution(options.size)
        self.gates = BlockDiagonal(heads, width, 2 * width, deviation)  # W for i and f
        self.projection = BlockDiagonal(heads, width, 2 * width, deviation)  # W for z and o
        self.recurrence = BlockDiagonal(heads, width, 4 * width, deviation=0)  # R
        bias = np.zeros((heads, 4, width))
        bias[:, 1] = 5 - 12 * np.linspace(0, 1, width) ** 0.3  # some units keep for long, and others hardly at all
        self.bias = self.weight_from(bias.reshape(heads, -1), "bias")
        self.scale = self.add_weight((options.size,), "ones", name="scale")
        self.state_shapes = (self.convolution.state_shape, *[(heads, width)] * 4)
        self.built = True

    def mix(self, x: Tensor, keep: Tensor, state: State) -> tuple[Tensor, State]:
        def step(state: State, inputs: State) -> tuple[State, State]:
            projected_t, keep_t = inputs
            h, c, n, m = (part * keep_t[..., None] for part in state)
            raw_i, raw_f, z, o = ops.split(projected_t + self.recurrence.apply(join_heads(h)), 4, axis=-1)
            i, f, m = exponential_gates(raw_i, ops.where(n == 0, LOG_OF_NOTHING, m + ops.log_sigmoid(raw_f)))
            c, n = f * c + i * ops.tanh(z), f * n + i
            h = ops.sigmoid(o) * c / n
            return (h, c, n, m), (h,)

        convolved, past = self.convolution.apply(x, keep, state[0])
        projected = ops.concatenate([self.gates.apply(convolved), self.projection.apply(x)], axis=-1) + self.bias
        cells, (h,) = scan(step, state[1:], (projected, keep))
        return join_heads(standardize(h)) * self.scale, (past, *cells)


class SLSTM(Stacked):
    """xLSTM's cell with scalar memory: an LSTM with an exponential input gate (Beck et al., 2024, arXiv 2405.04517)."""

    Options = BlockOptions

    def make_layer(self, inputs: int) -> RecurrentLayer:
        return SLSTMBlock(inputs, self.options)
