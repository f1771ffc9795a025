from keras import ops

from archs.backend import Tensor
from archs.core import State
from archs.cores.recurrence import RecurrentLayer, Stacked, linear_recurrence
from archs.layers import Linear


class MinGRULayer(RecurrentLayer):
    def __init__(self, inputs: int, size: int) -> None:
        super().__init__()
        self.state_shapes = ((size,),)
        self.projection = Linear(inputs, 2 * size)
        self.built = True

    def unroll(self, x: Tensor, keep: Tensor, state: State) -> tuple[Tensor, State]:
        gate_scores, candidate = ops.split(self.projection.apply(x), 2, axis=-1)
        gate = ops.sigmoid(gate_scores)
        (h,) = linear_recurrence(((1 - gate) * keep,), (gate * candidate,), state)
        return h, (h[-1],)


class MinGRU(Stacked):
    """`h = (1 - z) * h + z * (W x)`, where the gate z sees only the input (Feng et al., 2024, arXiv 2410.01201)."""

    def make_layer(self, inputs: int) -> RecurrentLayer:
        return MinGRULayer(inputs, self.options.size)
