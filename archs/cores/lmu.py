import numpy as np
from keras import ops
from pydantic import Field
from scipy.linalg import expm

from archs.backend import Tensor, scan
from archs.core import State
from archs.cores.recurrence import RecurrentLayer, Stacked, StackOptions


class LMULayer(RecurrentLayer):
    """The memory m holds the last theta steps of one number, u, as coefficients of Legendre polynomials.

    u = e_x x + e_h h + e_m m
    m = A m + B u, with A and B fixed
    h = tanh(W_x x + W_h h + W_m m)
    """

    def __init__(self, inputs: int, size: int, theta: float) -> None:
        super().__init__()
        self.state_shapes = ((size,), (size,))
        self.a, self.b = (each.astype(np.float32) for each in legendre_delay(size, theta))
        self.e_x, self.e_h = (
            self.weight_from(np.random.uniform(-1, 1, (width, 1)) * np.sqrt(3 / width), name)
            for name, width in (("e_x", inputs), ("e_h", size))
        )
        self.e_m = self.add_weight((size, 1), "zeros", name="e_m")
        self.w_x, self.w_h, self.w_m = (
            self.weight_from(np.random.normal(0, np.sqrt(2 / (width + size)), (width, size)), name)
            for name, width in (("w_x", inputs), ("w_h", size), ("w_m", size))
        )
        self.built = True

    def unroll(self, x: Tensor, keep: Tensor, state: State) -> tuple[Tensor, State]:
        def step(state: State, inputs: State) -> tuple[State, State]:
            encoded_t, projected_t, keep_t = inputs
            h, m = state[0] * keep_t, state[1] * keep_t
            u = encoded_t + self.matmul(h, self.e_h) + self.matmul(m, self.e_m)
            m = ops.matmul(m, self.a.T) + u * self.b
            h = ops.tanh(projected_t + self.matmul(h, self.w_h) + self.matmul(m, self.w_m))
            return (h, m), (h,)

        state, (outputs,) = scan(step, state, (self.matmul(x, self.e_x), self.matmul(x, self.w_x), keep))
        return outputs, state


def legendre_delay(order: int, theta: float) -> tuple[np.ndarray, np.ndarray]:
    """A and B for one step, during which the input holds its value."""
    i, j = np.indices((order, order))
    a = (2 * i + 1) / theta * np.where(i < j, -1.0, (-1.0) ** (i - j + 1))
    b = (2 * j[0] + 1) / theta * (-1.0) ** j[0]
    step = expm(a)
    return step, np.linalg.solve(a, (step - np.eye(order)) @ b)


class LMU(Stacked):
    """Legendre memory unit (Voelker et al., 2019), as in POPGym."""

    class Options(StackOptions):
        theta: float = Field(64, ge=1, le=10**6, description="Steps in the window that the memory holds")

    def make_layer(self, inputs: int) -> RecurrentLayer:
        return LMULayer(inputs, self.options.size, self.options.theta)
