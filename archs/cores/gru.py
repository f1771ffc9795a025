from keras import ops

from archs.backend import Tensor, scan
from archs.core import State
from archs.cores.recurrence import RecurrentLayer, Stacked
from archs.layers import Linear


class GRULayer(RecurrentLayer):
    """Keras's and PyTorch's cell, which applies the reset after the product.

    z = sigmoid(W_z x + U_z h)
    r = sigmoid(W_r x + U_r h)
    h = z h + (1 - z) tanh(W_n x + r (U_n h))

    Each product has a bias of its own.
    """

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__()
        self.state_shapes = ((size,),)
        self.projection = Linear(inputs, 3 * size)  # W
        self.recurrence = Linear(size, 3 * size, "orthogonal")  # U
        self.built = True

    def unroll(self, x: Tensor, keep: Tensor, state: State) -> tuple[Tensor, State]:
        def step(h: Tensor, inputs: State) -> tuple[Tensor, State]:
            projected_t, keep_t = inputs
            h = h * keep_t
            x_z, x_r, x_n = ops.split(projected_t, 3, axis=-1)
            h_z, h_r, h_n = ops.split(self.recurrence.apply(h), 3, axis=-1)
            z, r = ops.sigmoid(x_z + h_z), ops.sigmoid(x_r + h_r)
            h = z * h + (1 - z) * ops.tanh(x_n + r * h_n)
            return h, (h,)

        h, (outputs,) = scan(step, state[0], (self.projection.apply(x), keep))
        return outputs, (h,)


class GRU(Stacked):
    """Gated recurrent unit (Cho et al., 2014)."""

    def make_layer(self, inputs: int) -> RecurrentLayer:
        return GRULayer(inputs, self.options.size)
