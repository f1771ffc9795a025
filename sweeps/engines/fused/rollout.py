"""Acting: what a rollout on a built-in task and one on a Gymnasium environment share."""

from typing import Any, NamedTuple

from keras import ops, tree

from archs.backend import Tensor
from archs.core import State
from archs.network import Inputs, Network
from archs.weights import using

Tensors = tuple[Tensor, ...]


class Position(NamedTuple):
    """Where each copy stands between two steps."""

    inputs: Inputs
    memory: State
    world: Any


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


class Decision(NamedTuple):
    action: Tensor
    logits: Tensor
    value: Tensor


def decide(network: Network, weights: Tensors, inputs: Inputs, memory: State, noise: Tensor) -> tuple[Decision, State]:
    """One step for a batch of copies."""
    with using(network, weights):
        outputs, memory = network.unroll(tree.map_structure(lambda x: ops.expand_dims(x, 0), inputs), memory)
    logits, value = (ops.squeeze(x, 0) for x in outputs)
    return Decision(network.distribution.sample(logits, noise), logits, value), memory


def value_of(network: Network, weights: Tensors, inputs: Inputs, memory: State) -> Tensor:
    """The value of a step that is not taken."""
    no_noise = ops.zeros((inputs.first.shape[0], network.distribution.noise_size))
    return decide(network, weights, inputs, memory, no_noise)[0].value


def refreshed(network: Network, weights: Tensors, memory: State) -> State:
    """The memory with its caches as these weights would have made them."""
    with using(network, weights):
        return network.refresh(memory)
