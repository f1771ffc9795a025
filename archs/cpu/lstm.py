"""The LSTM with its gradient written by hand."""

from typing import Any

import numpy as np
from keras import ops

from archs.backend import Tensor
from archs.core import State
from archs.cores.lstm import LSTM, LSTMLayer
from archs.cpu.by_hand import kernel_gradient, scan_stored, with_own_gradient
from archs.cpu.kernels import stored, transposed_product
from archs.cpu.symbols import Lookup, Steps, TakesLookups


class FastLSTMLayer(LSTMLayer):
    def unroll(self, x: Steps, keep: Tensor, state: State) -> tuple[Tensor, State]:
        lookup = x if isinstance(x, Lookup) else None
        projected = self.matmul(x if lookup is None else lookup.table, self.projection.kernel)
        arguments = (projected, keep, self.recurrent_kernel, self.projection.bias, *state)
        h, c = with_own_gradient(lambda *arguments: self._recur(lookup, *arguments), *arguments)
        return h, (h[-1], c)

    def _recur(
        self, lookup: Lookup | None, projected: Tensor, keep: Tensor, kernel: Tensor, bias: Tensor, *start: Tensor
    ) -> Any:
        """With a `lookup`, `projected` has a row for each symbol, which unlike a sequence stays in the cache."""
        # sigmoid(x) = tanh(x / 2) / 2 + 1 / 2, so one vectorised tanh gives all four gates.
        slope = np.repeat(np.array([0.5, 0.5, 1.0, 0.5], "float32"), kernel.shape[0])

        def forward(state: State, inputs: State) -> tuple[State, State]:
            step, keep_t = inputs
            projected_t = step if lookup is None else stored(ops.take(projected, step, axis=0))
            h_before, c_before = state[0] * keep_t, state[1] * keep_t
            gates = ops.tanh((projected_t + self.matmul(h_before, kernel) + bias) * slope) * slope + (1 - slope)
            i, f, g, o = ops.split(gates, 4, axis=-1)
            c = f * c_before + i * g
            h = o * ops.tanh(c)
            return (h, c), (h, h_before, c_before, gates)

        steps = projected if lookup is None else lookup.symbol
        (_, c_last), (h, h_before, c_before, gates) = scan_stored(forward, start, (steps, keep), outputs=4)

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
            d_start, (d_scores,) = scan_stored(backward, d_last, saved, outputs=1, reverse=True)
            d_rows = ops.reshape(d_scores, (-1, kernel.shape[1]))
            if lookup is not None:
                d_rows = transposed_product(lookup.one_hot, d_rows)
            d_projected = d_scores if lookup is None else d_rows
            return d_projected, None, kernel_gradient(self, h_before, d_scores), ops.sum(d_rows, 0), *d_start

        return (h, c_last), gradient


class FastLSTM(LSTM, TakesLookups):
    def make_layer(self, inputs: int) -> LSTMLayer:
        return FastLSTMLayer(inputs, self.options.size)
