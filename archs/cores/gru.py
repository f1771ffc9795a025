from functools import partial
from typing import Any

from keras import ops

from archs.core import State
from archs.layers import Linear, sigmoid
from archs.recurrent import RecurrentLayer, Stacked, with_own_gradient, with_previous
from archs.symbols import stepwise
from archs.timeloop import Tensor, scan_in_place


class GRULayer(RecurrentLayer):
    """Keras's and PyTorch's cell, which resets after the product. The order is update, reset, candidate."""

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__()
        self.state_shapes = ((size,),)
        self.projection = Linear(inputs, 3 * size)
        self.recurrence = Linear(size, 3 * size, "orthogonal")
        self.built = True

    def unroll(self, x: Tensor, keep: Tensor, state: State) -> tuple[Tensor, State]:
        # Two products, since XLA does not vectorise a step that has to cut its row of a single one.
        parts = zip(*(_gates_and_candidate(w) for w in (self.projection.kernel, self.projection.bias)), strict=True)
        projected = (stepwise(partial(self._affine, kernel, bias), x) for kernel, bias in parts)
        h = with_own_gradient(self._recur, *projected, keep, self.recurrence.kernel, self.recurrence.bias, state[0])
        return h, (h[-1],)

    def _affine(self, kernel: Tensor, bias: Tensor, x: Tensor) -> Tensor:
        return self.matmul(x, kernel) + bias

    def _recur(
        self, x_gates: Tensor, x_candidate: Tensor, keep: Tensor, kernel: Tensor, bias: Tensor, h_start: Tensor
    ) -> Any:
        """The loop and its gradient. By hand, the kernel's gradient is one product instead of one per step."""

        def forward(h: Tensor, inputs: State) -> tuple[Tensor, State]:
            x_gates_t, x_candidate_t, keep_t = inputs
            h_before = h * keep_t
            h_gates, h_candidate = _gates_and_candidate(self._affine(kernel, bias, h_before))
            update, reset = ops.split(sigmoid(x_gates_t + h_gates), 2, axis=-1)
            candidate = ops.tanh(x_candidate_t + reset * h_candidate)
            h = update * h_before + (1 - update) * candidate
            return h, (h, update, reset, candidate, h_candidate)

        _, (h, *saved) = scan_in_place(forward, h_start, (x_gates, x_candidate, keep), [h_start] * 5)

        def gradient(d_outputs: Tensor) -> tuple[Tensor | None, ...]:
            transposed = ops.transpose(kernel)
            h_before = with_previous(h_start, h) * keep

            def backward(later: Tensor, inputs: State) -> tuple[Tensor, State]:
                d_output, update, reset, candidate, h_candidate, h_before_t, keep_t = inputs
                d_h = later + d_output
                d_candidate = d_h * (1 - update) * (1 - candidate * candidate)
                d_update = d_h * (h_before_t - candidate) * update * (1 - update)
                d_reset = d_candidate * h_candidate * reset * (1 - reset)
                d_recalled = ops.concatenate([d_update, d_reset, d_candidate * reset], axis=-1)
                return (d_h * update + self.matmul(d_recalled, transposed)) * keep_t, (d_candidate, d_recalled)

            d_last, steps = ops.zeros_like(h_start), (d_outputs, *saved, h_before, keep)
            examples = (h_start, ops.tile(h_start, (1, 3)))
            d_start, (d_candidate, d_recalled) = scan_in_place(backward, d_last, steps, examples, reverse=True)
            d_weights = (self.kernel_gradient(h_before, d_recalled), ops.sum(d_recalled, (0, 1)))
            return _gates_and_candidate(d_recalled)[0], d_candidate, None, *d_weights, d_start

        return h, gradient


def _gates_and_candidate(x: Tensor) -> list[Tensor]:
    return ops.split(x, [2 * x.shape[-1] // 3], axis=-1)


class GRU(Stacked):
    """Gated recurrent unit (Cho et al., 2014)."""

    def make_layer(self, inputs: int) -> RecurrentLayer:
        return GRULayer(inputs, self.options.size)
