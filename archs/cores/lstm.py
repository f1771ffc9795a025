import numpy as np
from keras import ops

from archs.backend import Tensor, scan
from archs.core import State
from archs.cores.recurrence import RecurrentLayer, Stacked
from archs.layers import Linear


class LSTMLayer(RecurrentLayer):
    """The usual cell, with a forget gate (Gers et al., 2000) and no peepholes.

    i, f, g, o = W x + U h + b
    c = sigmoid(f) c + sigmoid(i) tanh(g)
    h = sigmoid(o) tanh(c)
    """

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__()
        self.state_shapes = ((size,), (size,))
        self.projection = Linear(inputs, 4 * size)  # W and b
        forget_bias_of_one = np.repeat([0.0, 1.0, 0.0, 0.0], size)
        self.projection.bias.assign(forget_bias_of_one)  # type: ignore[union-attr]
        self.recurrent_kernel = self.add_weight((size, 4 * size), "orthogonal", name="recurrent_kernel")  # U
        self.built = True

    def unroll(self, x: Tensor, keep: Tensor, state: State) -> tuple[Tensor, State]:
        def step(state: State, inputs: State) -> tuple[State, State]:
            projected_t, keep_t = inputs
            h, c = state[0] * keep_t, state[1] * keep_t
            i, f, g, o = ops.split(projected_t + self.matmul(h, self.recurrent_kernel), 4, axis=-1)
            c = ops.sigmoid(f) * c + ops.sigmoid(i) * ops.tanh(g)
            h = ops.sigmoid(o) * ops.tanh(c)
            return (h, c), (h,)

        state, (outputs,) = scan(step, state, (self.projection.apply(x), keep))
        return outputs, state


class LSTM(Stacked):
    """Long short-term memory (Hochreiter and Schmidhuber, 1997) with a forget gate."""

    def make_layer(self, inputs: int) -> RecurrentLayer:
        return LSTMLayer(inputs, self.options.size)
