"""The GRU with its gradient written by hand."""

from functools import partial
from typing import Any

from keras import ops

from archs.backend import Tensor
from archs.core import State
from archs.cores.gru import GRU, GRULayer
from archs.cpu.by_hand import kernel_gradient, scan_stored, with_own_gradient
from archs.cpu.kernels import sigmoid
from archs.cpu.symbols import Steps, TakesLookups, dense, stepwise


class FastGRULayer(GRULayer):
    def unroll(self, x: Steps, keep: Tensor, state: State) -> tuple[Tensor, State]:
        # Two products, since XLA does not vectorise a step that has to cut its row of a single one.
        parts = zip(*(_gates_and_candidate(w) for w in (self.projection.kernel, self.projection.bias)), strict=True)
        projected = (dense(stepwise(partial(self._affine, kernel, bias), x)) for kernel, bias in parts)
        h = with_own_gradient(self._recur, *projected, keep, self.recurrence.kernel, self.recurrence.bias, state[0])
        return h, (h[-1],)

    def _affine(self, kernel: Tensor, bias: Tensor, x: Tensor) -> Tensor:
        return self.matmul(x, kernel) + bias

    def _recur(
        self, x_gates: Tensor, x_candidate: Tensor, keep: Tensor, kernel: Tensor, bias: Tensor, h_start: Tensor
    ) -> Any:
        def forward(h: Tensor, inputs: State) -> tuple[Tensor, State]:
            x_gates_t, x_candidate_t, keep_t = inputs
            h_before = h * keep_t
            h_gates, h_candidate = _gates_and_candidate(self._affine(kernel, bias, h_before))
            update, reset = ops.split(sigmoid(x_gates_t + h_gates), 2, axis=-1)
            candidate = ops.tanh(x_candidate_t + reset * h_candidate)
            h = update * h_before + (1 - update) * candidate
            return h, (h, update, reset, candidate, h_candidate, h_before)

        _, (h, *saved) = scan_stored(forward, h_start, (x_gates, x_candidate, keep), outputs=6)

        def gradient(d_outputs: Tensor) -> tuple[Tensor | None, ...]:
            transposed = ops.transpose(kernel)

            def backward(later: Tensor, inputs: State) -> tuple[Tensor, State]:
                d_output, update, reset, candidate, h_candidate, h_before_t, keep_t = inputs
                d_h = later + d_output
                d_candidate = d_h * (1 - update) * (1 - candidate * candidate)
                d_update = d_h * (h_before_t - candidate) * update * (1 - update)
                d_reset = d_candidate * h_candidate * reset * (1 - reset)
                d_recalled = ops.concatenate([d_update, d_reset, d_candidate * reset], axis=-1)
                return (d_h * update + self.matmul(d_recalled, transposed)) * keep_t, (d_candidate, d_recalled)

            d_last, steps = ops.zeros_like(h_start), (d_outputs, *saved, keep)
            d_start, (d_candidate, d_recalled) = scan_stored(backward, d_last, steps, outputs=2, reverse=True)
            d_weights = (kernel_gradient(self, saved[-1], d_recalled), ops.sum(d_recalled, (0, 1)))
            return _gates_and_candidate(d_recalled)[0], d_candidate, None, *d_weights, d_start

        return h, gradient


def _gates_and_candidate(x: Tensor) -> list[Tensor]:
    return ops.split(x, [2 * x.shape[-1] // 3], axis=-1)


class FastGRU(GRU, TakesLookups):
    def make_layer(self, inputs: int) -> GRULayer:
        return FastGRULayer(inputs, self.options.size)
