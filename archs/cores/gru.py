from typing import Any

from keras import ops

from archs.core import State
from archs.layers import Linear, sigmoid
from archs.recurrent import RecurrentLayer, Stacked, with_own_gradient, with_previous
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
        weights = (self.recurrence.kernel, self.recurrence.bias)
        h = with_own_gradient(self._recur, self.projection.apply(x), keep, *weights, state[0])
        return h, (h[-1],)

    def _recur(self, projected: Tensor, keep: Tensor, kernel: Tensor, bias: Tensor, h_start: Tensor) -> Any:
        """The loop and its gradient. By hand, the kernel's gradient is one product instead of one per step."""

        def forward(h: Tensor, inputs: State) -> tuple[Tensor, State]:
            projected_t, keep_t = inputs
            recalled = self.matmul(h * keep_t, kernel) + bias
            update, _, candidate, _ = _gates(projected_t, recalled)
            h = update * h * keep_t + (1 - update) * candidate
            return h, (h, recalled)

        examples = (h_start, projected[0])
        _, (h, recalled) = scan_in_place(forward, h_start, (projected, keep), examples)

        def gradient(d_outputs: Tensor) -> tuple[Tensor | None, ...]:
            transposed = ops.transpose(kernel)
            h_before = with_previous(h_start, h) * keep

            def backward(later: Tensor, inputs: State) -> tuple[Tensor, State]:
                d_output, projected_t, recalled_t, h_before_t, keep_t = inputs
                update, reset, candidate, recalled_candidate = _gates(projected_t, recalled_t)
                d_h = later + d_output
                d_candidate = d_h * (1 - update) * (1 - candidate * candidate)
                d_update = d_h * (h_before_t - candidate) * update * (1 - update)
                d_reset = d_candidate * recalled_candidate * reset * (1 - reset)
                d_recalled = ops.concatenate([d_update, d_reset, d_candidate * reset], axis=-1)
                return (d_h * update + self.matmul(d_recalled, transposed)) * keep_t, (d_candidate, d_recalled)

            d_last, saved = ops.zeros_like(h_start), (d_outputs, projected, recalled, h_before, keep)
            d_start, (d_candidate, d_recalled) = scan_in_place(backward, d_last, saved, examples, reverse=True)
            d_projected = ops.concatenate([d_recalled[..., : 2 * h.shape[-1]], d_candidate], axis=-1)
            return d_projected, None, self.kernel_gradient(h_before, d_recalled), ops.sum(d_recalled, (0, 1)), d_start

        return h, gradient


def _gates(projected: Tensor, recalled: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    x_update, x_reset, x_candidate = ops.split(projected, 3, axis=-1)
    h_update, h_reset, h_candidate = ops.split(recalled, 3, axis=-1)
    reset = sigmoid(x_reset + h_reset)
    return sigmoid(x_update + h_update), reset, ops.tanh(x_candidate + reset * h_candidate), h_candidate


class GRU(Stacked):
    """Gated recurrent unit (Cho et al., 2014)."""

    def make_layer(self, inputs: int) -> RecurrentLayer:
        return GRULayer(inputs, self.options.size)
