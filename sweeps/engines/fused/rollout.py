"""What a rollout starts from and what it yields, on a task or on a Gymnasium environment."""

from typing import Any, NamedTuple

from archs.backend import Tensor
from archs.core import State
from archs.network import Inputs


class Position(NamedTuple):
    """Where each copy stands between two steps."""

    inputs: Inputs
    memory: State
    world: Any  # a task's state


class Trajectory(NamedTuple):
    """`[T, B, ...]`, but for `memories`, which holds the state at the start of each chunk: `[chunks, B, ...]`."""

    inputs: Inputs
    logits: Tensor
    value: Tensor
    action: Tensor
    reward: Tensor
    ended: Tensor
    value_at_limit: Tensor  # of the final observation where a time limit ended the episode, else 0
    last_value: Tensor  # [B], of the observation that follows the rollout
    memories: State
