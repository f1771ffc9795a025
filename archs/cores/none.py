from typing import Any

from archs.backend import Tensor
from archs.core import Core, State


class NoMemory(Core):
    """The memoryless floor: the encoder's output goes straight to the heads."""

    @classmethod
    def reach(cls, options: Any) -> int:
        return 0

    def build(self, input_shape: tuple[Any, ...]) -> None:
        self.output_size = input_shape[-1]

    def initial_state(self, batch_size: int) -> State:
        return ()

    def unroll(self, x: Tensor, first: Tensor, state: State) -> tuple[Tensor, State]:
        return x, state
