"""The contract of a memory core."""

from typing import Any

from archs.backend import Tensor
from archs.layers import Module
from archs.options import Settings

State = tuple[Tensor, ...]


class Core(Module):
    """Subclass this, and name it in a space as `core: "file.py:MyCore"`. `archs.check_core` tests the contract."""

    class Options(Settings):
        """Its keys in a space, with defaults and bounds."""

    output_size: int

    def __init__(self, options: Any) -> None:
        super().__init__()
        self.options = options

    @classmethod
    def reach(cls, options: Any) -> int | None:
        """How many steps back an output can depend on; None if there is no limit."""
        return None

    def build(self, input_shape: tuple[int | None, ...]) -> None:
        """Create the weights. The last entry of `input_shape` is D. The network calls this; `unroll` does not."""

    def initial_state(self, batch_size: int) -> State:
        """A flat tuple of fixed-shape, batch-first float tensors."""
        raise NotImplementedError

    def unroll(self, x: Tensor, first: Tensor, state: State) -> tuple[Tensor, State]:
        """x: [T, B, D]. first: [T, B], true where an episode starts. Returns [T, B, output_size] and the next state."""
        raise NotImplementedError

    def refresh(self, state: State) -> State:
        """Recompute whatever the state caches from the weights. In training, gradients flow through this."""
        return state
