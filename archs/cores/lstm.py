from typing import Any

import numpy as np
from keras import ops

from archs.core import State
from archs.layers import Linear
from archs.recurrent import RecurrentLayer, Stacked, with_own_gradient, with_previous
from archs.timeloop import Tensor, scan


class LSTMLayer(RecurrentLayer):
    """Keras's cell: gates in the order input, forget, candidate, output, and a forget bias that starts at 1."""

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__()
        self.state_shapes = ((size,), (size,))
        self.projection = Linear(inputs, 4 * size)
        self.projection.bias.assign(np.repeat([0.0, 1.0, 0.0, 0.0], size))  # type: ignore[union-attr]
        self.recurrent_kernel = self.add_weight((size, 4 * size), "orthogonal", name="recurrent_kernel")
        self.built = True

    def unroll(self, x: Tensor, keep: Tensor, state: State) -> tuple[Tensor, State]:
        h, c = with_own_gradient(self._recur, self.projection.apply(x), keep, self.recurrent_kernel, *state)
        return h, (h[-1], c)

    def _recur(self, projected: Tensor, keep: Tensor, kernel: Tensor, h_start: Tensor, c_start: Tensor) -> Any:
        """The loop and its gradient. By hand, the kernel's gradient is one product instead of one per step."""

        def forward(state: State, inputs: State) -> tuple[State, State]:
            projected_t, keep_t = inputs
            scores = projected_t + self.matmul(state[0] * keep_t, kernel)
            i, f, g, o = _gates(scores)
            c = f * state[1] * keep_t + i * g
            h = o * ops.tanh(c)
            return (h, c), (h, c, scores)

        (_, c_last), (h, c, scores) = scan(forward, (h_start, c_start), (projected, keep), ("float32",) * 3)

        def gradient(d_outputs: Tensor, d_c_last: Tensor) -> tuple[Tensor | None, ...]:
            transposed = ops.transpose(kernel)

            def backward(later: State, inputs: State) -> tuple[State, State]:
                d_output, scores_t, c_t, c_before, keep_t = inputs
                i, f, g, o = _gates(scores_t)
                squashed = ops.tanh(c_t)
                d_h = later[0] + d_output
                d_c = later[1] + d_h * o * (1 - squashed * squashed)
                by_gate = [
                    d_c * g * i * (1 - i),
                    d_c * c_before * keep_t * f * (1 - f),
                    d_c * i * (1 - g * g),
                    d_h * squashed * o * (1 - o),
                ]
                d_scores = ops.concatenate(by_gate, axis=-1)
                return (self.matmul(d_scores, transposed) * keep_t, d_c * f * keep_t), (d_scores,)

            saved = (d_outputs, scores, c, with_previous(c_start, c), keep)
            d_start, (d_scores,) = scan(backward, (ops.zeros_like(h_start), d_c_last), saved, reverse=True)
            return d_scores, None, self.kernel_gradient(with_previous(h_start, h) * keep, d_scores), *d_start

        return (h, c_last), gradient


def _gates(scores: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    i, f, g, o = ops.split(scores, 4, axis=-1)
    return ops.sigmoid(i), ops.sigmoid(f), ops.tanh(g), ops.sigmoid(o)


class LSTM(Stacked):
    """Long short-term memory (Hochreiter and Schmidhuber, 1997) with a forget gate."""

    def make_layer(self, inputs: int) -> RecurrentLayer:
        return LSTMLayer(inputs, self.options.size)
