"""Acting: what a rollout on a built-in task and one on a Gymnasium environment share."""

from typing import Any, NamedTuple

import tensorflow as tf

from archs.core import State
from archs.graph import GraphFunction
from archs.hoisting import Hoisted
from archs.network import Inputs, Network
from archs.timeloop import Tensor
from archs.weights import Weights, flat_shapes, using
from sweeps.engines.fused.compiler import quickest_emitter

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


class Actor:
    """A network's acting step for `copies` environments. Call `prepare` first, and trace the methods."""

    def __init__(self, network: Network, copies: int) -> None:
        self.network, interface = network, network.spec.interface
        observation = tuple(tf.TensorSpec((copies, *shape), dtype) for shape, dtype in interface.packed_specs)
        action, reward = tf.TensorSpec((copies, interface.action_width)), tf.TensorSpec((copies,))
        inputs = Inputs(observation, action, reward, tf.TensorSpec((copies,), tf.bool))
        noise = tf.TensorSpec((copies, network.distribution.noise_size))
        memory = tuple(tf.TensorSpec((copies, *part.shape[1:])) for part in network.initial_state(1))
        weights = Weights(*map(tf.TensorSpec, flat_shapes(network)))
        self.hoisted = Hoisted(self._decide, weights, (inputs, memory, noise))
        self.decision: Decision = self.hoisted.result[0]
        once, _ = self.hoisted.operations()
        # What a network keeps in float64 amplifies rounding, so it should come from the kernels that training uses.
        is_delicate = any(x.dtype == tf.float64 for op in once for x in op.outputs)
        self.prepare = GraphFunction(self.hoisted.prepare, is_delicate, first_call=quickest_emitter)

    def begin(self, weights: Weights, memory: State, uniform: Tensor) -> tuple[State, Tensor]:
        """The memory as these weights would have made it, and the actions' noise."""
        with using(self.network, weights):
            memory = self.network.refresh(memory)
        return memory, self.network.distribution.shape_noise(uniform)

    def decide(self, prepared: Tensors, inputs: Inputs, memory: State, noise: Tensor) -> tuple[Decision, State]:
        return self.hoisted.step(prepared, (inputs, memory, noise))

    def _decide(self, weights: Weights, varying: tuple[Inputs, State, Tensor]) -> tuple[Decision, State]:
        inputs, memory, noise = varying
        with using(self.network, weights):
            outputs, memory = self.network.unroll(tf.nest.map_structure(lambda x: tf.expand_dims(x, 0), inputs), memory)
        logits, value = (tf.squeeze(x, 0) for x in outputs)
        return Decision(self.network.distribution.sample(logits, noise), logits, value), memory
