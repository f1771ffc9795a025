"""A rollout on a Gymnasium environment. XLA cannot call Python, so this is a Python loop over a compiled step."""

import math
from typing import Any

import numpy as np
from keras import ops

from archs import backend
from archs.backend import Tensor, as_tensor
from archs.core import State
from archs.network import Inputs, Network
from archs.weights import Weights, unflatten
from sweeps.engines.fused.columns import Columns
from sweeps.engines.fused.rollout import Position, Tensors, Trajectory, decide, refreshed
from sweeps.envs.vector import VectorEnv

MOST_JOINED = 1024  # numbers in a weight; a larger one costs more to copy out at each step than to pass alone


class HostRollout:
    """Each array that crosses to the device and back costs as much as a small layer, so a step's share one row.

    In go the observation's vector, the previous action and reward, whether an episode starts, and the noise. Out come
    the action, the logits and the value.
    """

    def __init__(self, network: Network, bootstrap_truncated: bool) -> None:
        self.network, self.bootstraps = network, bootstrap_truncated
        self.noise_size = network.distribution.noise_size
        interface = network.spec.interface
        vector_width, self._action_width = interface.packed_specs[0][0][0], interface.action_width
        self._vector, self._action = slice(vector_width), slice(vector_width, vector_width + self._action_width)
        self._reward, self._first = self._action.stop, self._action.stop + 1
        self._noise = slice(self._first + 1, self._first + 1 + self.noise_size)
        self._begin = backend.Program(backend.trace(self._start))
        self._act = backend.Program(backend.jit(self._decide))
        self._stack = backend.Program(backend.trace(_stacked))
        self._is_traced = False

    def run(
        self, flat: Weights, position: Position, uniform: np.ndarray, envs: VectorEnv | None
    ) -> tuple[Position, Trajectory]:
        """`uniform` is `[T, B, noise_size]`. Without `envs` the world stands still, so that a rollout can warm up."""
        steps, length = len(uniform), self.network.spec.max_seq_len
        weights, memory, noise = self._begin(flat, position.memory, uniform)
        rows, images = self._start_records(position.inputs, np.asarray(noise))
        if not self._is_traced:
            self._act(weights, rows[0], tuple(image[0] for image in images), memory)
            self._is_traced = True

        def act(row: np.ndarray, images: list[np.ndarray], memory: Any) -> tuple[np.ndarray, State]:
            decided, *memory = self._act.call_flat([*weights, as_tensor(row), *map(as_tensor, images), *memory])
            return np.asarray(decided), tuple(memory)

        decisions, memories = [], []
        value_at_limit = np.zeros(uniform.shape[:2], np.float32)
        for t in range(steps):
            if t % length == 0:
                memories.append(memory)
            decided, memory = act(rows[t], [image[t] for image in images], memory)
            decisions.append(decided)
            if envs is None:
                continue
            action, row = decided[:, : self._action_width], rows[t + 1]
            step = envs.step(action)
            row[:, self._vector], row[:, self._action] = step.observation[0], action
            row[:, self._reward], row[:, self._first] = step.reward, step.terminated | step.truncated
            for image, seen in zip(images, step.observation[1:], strict=True):
                image[t + 1] = seen
            if self.bootstraps and step.final_observation is not None:
                final = row.copy()
                final[:, self._vector], final[:, self._first] = step.final_observation[0], 0
                values = act(final, list(step.final_observation[1:]), memory)[0][:, -1]
                value_at_limit[t] = np.where(step.truncated, values, 0)

        last_value = act(rows[steps], [image[steps] for image in images], memory)[0][:, -1]
        action, logits, value = np.split(np.stack(decisions), [self._action_width, -1], axis=-1)
        inputs = self._inputs(rows[:steps], [image[:steps] for image in images])
        reward, ended = rows[1:, :, self._reward], rows[1:, :, self._first] != 0
        records = map(as_tensor, (logits, value[..., 0], action, reward, ended, value_at_limit, last_value))
        trajectory = Trajectory._make((_as_tensors(inputs), *records, self._stack(memories)))
        end = _as_tensors(self._inputs(rows[steps], [image[steps].copy() for image in images]))
        return Position(end, memory, ()), trajectory

    def _start(self, flat: Weights, memory: State, uniform: Tensor) -> tuple[Tensors, State, Tensor]:
        """Joins the small weights, since each argument of the acting step costs time."""
        weights = unflatten(self.network, flat)
        self._is_joined = [math.prod(x.shape) <= MOST_JOINED for x in weights]
        small = [x for x, is_joined in zip(weights, self._is_joined, strict=True) if is_joined]
        large = [x for x, is_joined in zip(weights, self._is_joined, strict=True) if not is_joined]
        self._small = Columns(small, axes=0)
        memory, noise = refreshed(self.network, weights, memory), self.network.distribution.shape_noise(uniform)
        return (self._small.join(small), *large), memory, noise

    def _start_records(self, inputs: Inputs, noise: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        """Room for the inputs of every step and of the one that follows, with the first step's filled in."""
        vector, *seen = map(np.asarray, inputs.observation)
        rows = np.zeros((len(noise) + 1, len(vector), self._noise.stop), np.float32)
        rows[0, :, : self._noise.start] = np.column_stack([vector, *inputs[1:]])
        rows[:-1, :, self._noise] = noise
        images = [np.zeros((len(rows), *image.shape), image.dtype) for image in seen]
        for image, first in zip(images, seen, strict=True):
            image[0] = first
        return rows, images

    def _inputs(self, rows: Tensor, images: Any) -> Inputs:
        observation = (rows[..., self._vector], *images)
        return Inputs(observation, rows[..., self._action], rows[..., self._reward], rows[..., self._first] != 0)

    def _decide(self, packed: Tensors, row: Tensor, images: Tensors, memory: State) -> tuple[Tensor, State]:
        small, large = iter(self._small.split(packed[0])), iter(packed[1:])
        weights = tuple(next(small if is_joined else large) for is_joined in self._is_joined)
        decision, memory = decide(self.network, weights, self._inputs(row, images), memory, row[:, self._noise])
        return ops.concatenate([decision.action, decision.logits, decision.value[:, None]], -1), memory


def _stacked(memories: list[State]) -> State:
    return tuple(map(ops.stack, zip(*memories, strict=True)))


def _as_tensors(inputs: Inputs) -> Inputs:
    return Inputs(tuple(map(as_tensor, inputs.observation)), *map(as_tensor, inputs[1:]))
