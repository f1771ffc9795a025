"""One step of acting, called from Python: by a saved policy, and by a rollout on a Gymnasium environment."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from keras import ops, tree

from archs import backend
from archs.backend import Tensor
from archs.core import State
from archs.network import Inputs, Network
from archs.weights import Weights, unflatten, using

Tensors = tuple[Tensor, ...]

MOST_SLICED = 2**14  # numbers in a weight; a larger one costs more to copy out at each step than to pass alone
GREEDY = 0.5  # uniform noise of this value picks the likeliest action


class Decision(NamedTuple):
    action: Tensor
    logits: Tensor
    value: Tensor


def decide(
    network: Network, weights: Tensors, inputs: Inputs, memory: State, noise: Tensor, wipe: Tensor | None = None
) -> tuple[Decision, State]:
    """One step for a batch of copies. `noise` is from `shape_noise`."""
    inputs, wipe = tree.map_structure(lambda x: None if x is None else ops.expand_dims(x, 0), (inputs, wipe))
    with using(network, weights):
        outputs, memory = network.unroll(inputs, memory, wipe)
    logits, value = (ops.squeeze(x, 0) for x in outputs)
    return Decision(network.distribution.sample(logits, noise), logits, value), memory


def refreshed(network: Network, weights: Tensors, memory: State) -> State:
    """The memory with its caches as these weights would have made them."""
    with using(network, weights):
        return network.refresh(memory)


class ActingStep:
    """`decide` for each run of a pack, so every array starts with `[runs, copies]`.

    Each array that crosses to the device costs as much as a small layer. So all of a step's inputs but its images share
    one row, of which the attributes below name the columns, and its outputs share another. Weights and memory stay
    on the device.
    """

    def __init__(self, network: Network, is_compiled: bool = True) -> None:
        self.network, interface = network, network.spec.interface
        self.vector = slice(0, interface.packed_specs[0][0][0])
        self.action = slice(self.vector.stop, self.vector.stop + interface.action_width)
        self.reward, self.first, self.wipe = range(self.action.stop, self.action.stop + 3)
        self.uniform = slice(self.wipe + 1, self.wipe + 1 + network.distribution.noise_size)
        self.width, self.action_width = self.uniform.stop, interface.action_width
        variables = (*network.trainable_weights, *network.non_trainable_weights)
        self._is_large = [math.prod(variable.shape) > MOST_SLICED for variable in variables]
        # From stacked weights and memory to those that a step takes.
        self.begin = backend.Program(backend.trace(backend.map_runs(self._begin)))
        self._step = backend.Program((backend.jit if is_compiled else backend.trace)(backend.map_runs(self._decide)))

    def __call__(
        self, weights: Tensors, row: np.ndarray, images: Sequence[np.ndarray], memory: Sequence[Tensor]
    ) -> tuple[np.ndarray, list[Tensor]]:
        """The row of outputs, and the next memory."""
        decided, *memory = self._step.call_flat(*weights, row, *images, *memory)
        return np.asarray(decided), memory

    def inputs(self, rows: Tensor, images: Sequence[Tensor]) -> Inputs:
        observation = (rows[..., self.vector], *images)
        return Inputs(observation, rows[..., self.action], rows[..., self.reward], rows[..., self.first] != 0)

    def decision(self, decided: np.ndarray) -> Decision:
        width = self.action_width
        return Decision(decided[..., :width], decided[..., width:-1], decided[..., -1])

    def _begin(self, flat: Weights, memory: State) -> tuple[Tensors, State]:
        weights = unflatten(self.network, flat)
        large = [x for x, is_large in zip(weights, self._is_large, strict=True) if is_large]
        return (*flat, *large), refreshed(self.network, weights, memory)

    def _decide(self, *arguments: Tensor) -> Tensors:
        given = iter(arguments)
        sliced = unflatten(self.network, Weights(next(given), next(given)))
        weights = tuple(next(given) if is_large else x for x, is_large in zip(sliced, self._is_large, strict=True))
        row, images = next(given), [next(given) for _ in self.network.spec.interface.image_fields]
        noise, wipe = self.network.distribution.shape_noise(row[:, self.uniform]), row[:, self.wipe] != 0
        decision, memory = decide(self.network, weights, self.inputs(row, images), tuple(given), noise, wipe)
        return ops.concatenate([decision.action, decision.logits, decision.value[:, None]], -1), *memory
