from typing import Any

import numpy as np
from keras import ops

from archs.core import State
from archs.kernels import transposed_product
from archs.layers import Linear
from archs.recurrent import RecurrentLayer, Stacked, with_own_gradient
from archs.symbols import Lookup, lookup_of
from archs.timeloop import Tensor, scan_in_place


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
        lookup = lookup_of(x)
        projected = self.matmul(x if lookup is None else lookup.table, self.projection.kernel)
        arguments = (projected, keep, self.recurrent_kernel, self.projection.bias, *state)
        h, c = with_own_gradient(lambda *arguments: self._recur(lookup, *arguments), *arguments)
        return h, (h[-1], c)

    def _recur(
        self, lookup: Lookup | None, projected: Tensor, keep: Tensor, kernel: Tensor, bias: Tensor, *start: Tensor
    ) -> Any:
        """The loop and its gradient. By hand, the kernel's gradient is one product instead of one per step.

        With a `lookup`, `projected` has a row for each symbol, which stays in the cache where a sequence would not.
        """
        # sigmoid(x) = tanh(x / 2) / 2 + 1 / 2, so one vectorised tanh gives all four gates.
        slope = np.repeat(np.array([0.5, 0.5, 1.0, 0.5], "float32"), kernel.shape[0])

        def forward(state: State, inputs: State) -> tuple[State, State]:
            step, keep_t = inputs
            projected_t = step if lookup is None else ops.take(projected, step, axis=0)
            h_before, c_before = state[0] * keep_t, state[1] * keep_t
            gates = ops.tanh((projected_t + self.matmul(h_before, kernel) + bias) * slope) * slope + (1 - slope)
            i, f, g, o = ops.split(gates, 4, axis=-1)
            c = f * c_before + i * g
            h = o * ops.tanh(c)
            return (h, c), (h, h_before, c_before, gates)

        steps = projected if lookup is None else ops.reshape(lookup.row, keep.shape[:2])
        examples = (start[0], *start, ops.tile(start[0], (1, 4)))
        (_, c_last), (h, h_before, c_before, gates) = scan_in_place(forward, start, (steps, keep), examples)

        def gradient(d_outputs: Tensor, d_c_last: Tensor) -> tuple[Tensor | None, ...]:
            transposed = ops.transpose(kernel)

            def backward(later: State, inputs: State) -> tuple[State, State]:
                d_output, gates_t, c_before_t, keep_t = inputs
                i, f, g, o = ops.split(gates_t, 4, axis=-1)
                squashed = ops.tanh(f * c_before_t + i * g)
                d_h = later[0] + d_output
                d_c = later[1] + d_h * o * (1 - squashed * squashed)
                by_gate = [
                    d_c * g * i * (1 - i),
                    d_c * c_before_t * f * (1 - f),
                    d_c * i * (1 - g * g),
                    d_h * squashed * o * (1 - o),
                ]
                d_scores = ops.concatenate(by_gate, axis=-1)
                return (self.matmul(d_scores, transposed) * keep_t, d_c * f * keep_t), (d_scores,)

            d_last, saved = (ops.zeros_like(start[0]), d_c_last), (d_outputs, gates, c_before, keep)
            d_start, (d_scores,) = scan_in_place(backward, d_last, saved, examples[-1:], reverse=True)
            d_rows = ops.reshape(d_scores, (-1, kernel.shape[1]))
            if lookup is not None:
                d_rows = transposed_product(lookup.chosen, d_rows)
            d_projected = d_scores if lookup is None else d_rows
            return d_projected, None, self.kernel_gradient(h_before, d_scores), ops.sum(d_rows, 0), *d_start

        return (h, c_last), gradient


class LSTM(Stacked):
    """Long short-term memory (Hochreiter and Schmidhuber, 1997) with a forget gate."""

    def make_layer(self, inputs: int) -> RecurrentLayer:
        return LSTMLayer(inputs, self.options.size)
