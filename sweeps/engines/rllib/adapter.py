"""Any of our networks as a TFModelV2."""

from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate, pairwise
from math import prod
from typing import Any

import numpy as np
import tensorflow as tf
from gymnasium import spaces
from ray.rllib.models.tf.tf_modelv2 import TFModelV2
from ray.rllib.policy.sample_batch import SampleBatch
from ray.rllib.policy.view_requirement import ViewRequirement

from archs.backend import Tensor
from archs.core import State
from archs.interface import Interface
from archs.network import Inputs, Network, Outputs
from archs.spec import NetworkSpec
from archs.weights import Weights, using, weights_of


class TracedNetwork:
    """A network as pure functions, for one step and for `max_seq_len` steps, of weights, inputs and a stored state.

    The stored state is one vector: a flag that is 0 at an episode's start, then the network's state, flattened.
    """

    def __init__(self, spec: NetworkSpec) -> None:
        self._network = Network(spec)
        self._shapes = [tuple(part.shape[1:]) for part in self._network.initial_state(1)]
        self._stored = self._parts_to_store()
        self._edges = list(accumulate((prod(self._shapes[index]) for index in self._stored), initial=1))
        self.state_size = self._edges[-1]
        self.by_length = {length: self._trace(spec.interface, length) for length in {1, spec.max_seq_len}}

    def _trace(self, interface: Interface, length: int) -> Any:
        return tf.function(self._unroll, autograph=False).get_concrete_function(
            Weights(*(tf.TensorSpec(flat.shape) for flat in weights_of(self._network))),
            tuple(tf.TensorSpec((length, None, *shape), dtype) for shape, dtype in interface.packed_specs),
            tf.TensorSpec((length, None, interface.action_width)),
            tf.TensorSpec((length, None)),
            tf.TensorSpec((None, self.state_size)),
        )

    def _unroll(
        self, weights: Weights, observation: tuple[Tensor, ...], action: Tensor, reward: Tensor, stored: Tensor
    ) -> tuple[Outputs, Tensor]:
        first = (stored[None, :, 0] == 0) & (np.arange(reward.shape[0])[:, None] == 0)
        with using(self._network, weights):
            start = self._network.refresh(self._unflatten(stored))
            outputs, end = self._network.unroll(Inputs(observation, action, reward, first), start)
        flat = [tf.reshape(end[index], [-1, prod(self._shapes[index])]) for index in self._stored]
        return outputs, tf.stop_gradient(tf.concat([tf.ones_like(stored[:, :1]), *flat], axis=1))

    def _parts_to_store(self) -> list[int]:
        """RLlib copies the state at every step, so leave out the caches that `refresh` rebuilds without reading."""
        specs = tuple(tf.TensorSpec((None, *shape)) for shape in self._shapes)
        graph = tf.function(self._network.refresh, autograph=False).get_concrete_function(specs).graph
        return [index for index, shape in enumerate(self._shapes) if prod(shape) and graph.inputs[index].consumers()]

    def _unflatten(self, stored: Tensor) -> State:
        parts = [tf.zeros([tf.shape(stored)[0], *shape]) for shape in self._shapes]
        for index, (start, stop) in zip(self._stored, pairwise(self._edges), strict=True):
            parts[index] = tf.reshape(stored[:, start:stop], [-1, *self._shapes[index]])
        return tuple(parts)


class Adapter(TFModelV2):
    def __init__(
        self,
        obs_space: spaces.Space,
        action_space: spaces.Space,
        num_outputs: int,
        model_config: dict[str, Any],
        name: str,
        *,
        spec: NetworkSpec,
        start: Weights,
        reward_scale: float,
    ) -> None:
        super().__init__(obs_space, action_space, num_outputs, model_config, name)
        self._spec, self._reward_scale = spec, reward_scale
        # A new thread is outside RLlib's graph, in which `==` compares tensors by identity and `assign` does nothing.
        with ThreadPoolExecutor(1) as outside:
            self._traced = outside.submit(TracedNetwork, spec).result()
        self._trainable, self._frozen = tf.Variable(start.trainable, name=f"{name}_weights"), tf.constant(start.frozen)
        if spec.model.prev_actions:
            self.view_requirements[SampleBatch.PREV_ACTIONS] = ViewRequirement("actions", action_space, shift=-1)
        if spec.model.prev_rewards:
            self.view_requirements[SampleBatch.PREV_REWARDS] = ViewRequirement("rewards", shift=-1)

    def get_initial_state(self) -> list[Tensor]:
        return [np.zeros(self._traced.state_size, np.float32)]

    def variables(self, as_dict: bool = False) -> Any:
        return {"weights": self._trainable} if as_dict else [self._trainable]

    def value_function(self) -> Tensor:
        return self._value

    def forward(self, input_dict: Any, state: list[Tensor], seq_lens: Tensor) -> tuple[Tensor, list[Tensor]]:
        # RLlib builds one graph to act and one to learn, and pads each batch only as far as its longest sequence.
        # Our cores need a fixed length, so the second graph pads on to max_seq_len.
        length = self._spec.max_seq_len if input_dict.is_training is True else 1
        observation = tf.nest.flatten(input_dict[SampleBatch.OBS])
        rows, sequences = tf.shape(observation[0])[0], tf.shape(state[0])[0]
        given_length = rows // sequences

        def time_major(x: Tensor) -> Tensor:
            if length == 1:
                return x[None]
            inner = tuple(x.shape[1:])
            x = tf.reshape(x, [sequences, given_length, *inner])
            x = tf.pad(x, [(0, 0), (0, length - given_length), *[(0, 0)] * len(inner)])
            return tf.ensure_shape(tf.transpose(x, [1, 0, *range(2, 2 + len(inner))]), [length, None, *inner])

        def as_rows(x: Tensor) -> Tensor:
            inner = tuple(x.shape[2:])
            return tf.reshape(tf.transpose(x[:given_length], [1, 0, *range(2, 2 + len(inner))]), [-1, *inner])

        if len(observation) < len(self._spec.interface.packed_specs):
            observation.insert(0, tf.zeros([rows, 0]))
        sequence = tf.nest.map_structure(time_major, (tuple(observation), *self._previous(input_dict, rows)))
        weights = Weights(tf.convert_to_tensor(self._trainable), self._frozen)
        outputs, next_state = self._traced.by_length[length](weights, *sequence, state[0])
        self._value = as_rows(outputs.value)
        return as_rows(outputs.logits), [next_state]

    def _previous(self, input_dict: SampleBatch, rows: Tensor) -> tuple[Tensor, Tensor]:
        model, width = self._spec.model, self._spec.interface.action_width
        action, reward = tf.zeros([rows, width]), tf.zeros([rows])
        if model.prev_actions:
            action = tf.reshape(tf.cast(input_dict[SampleBatch.PREV_ACTIONS], tf.float32), [-1, width])
        if model.prev_rewards:
            reward = tf.reshape(input_dict[SampleBatch.PREV_REWARDS], [-1]) / self._reward_scale
        return action, reward
