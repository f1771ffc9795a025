"""A pack's rollout on Gymnasium environments. XLA cannot call Python, so this is a Python loop over a compiled step."""

import time
from collections.abc import Mapping

import numpy as np
from keras import ops, tree

from archs.acting import ActingStep, Tensors
from archs.backend import Tensor
from archs.weights import Weights
from sweeps.engines.fused.rollout import Position, Trajectory
from sweeps.engines.protocol import attempt
from sweeps.envs.vector import VectorEnv
from sweeps.envs.vector_base import Step


class HostRollout:
    def __init__(self, act: ActingStep, bootstraps: bool) -> None:
        self._act, self._bootstraps = act, bootstraps
        self.env_seconds = 0.0  # of the latest rollout

    def run(
        self, flat: Weights, start: Position, uniform: Tensor, envs: Mapping[int, VectorEnv]
    ) -> tuple[Position, Trajectory, dict[int, Exception]]:
        """`uniform` is `[runs, T, B, noise_size]`. A place without `envs` stands still.

        Also returns, by place, what an environment raised. That place stands still from then on.
        """
        act, steps = self._act, uniform.shape[1]
        failures: dict[int, Exception] = {}
        weights, memory = act.begin(flat, start.memory)
        rows, images = self._start_records(start, np.asarray(uniform))
        decisions, memories, self.env_seconds = [], [], 0.0
        value_at_limit = np.zeros(uniform.shape[:3], np.float32)
        for t in range(steps):
            if t % act.network.spec.max_seq_len == 0:
                memories.append(memory)
            decided, memory = act(weights, rows[t], [image[t] for image in images], memory)
            decisions.append(decided)
            row, seen = rows[t + 1], [image[t + 1] for image in images]
            row[..., act.action] = action = decided[..., : act.action_width]
            started = time.perf_counter()
            taken = _stepped(envs, action, failures)
            self.env_seconds += time.perf_counter() - started
            for place, step in taken.items():
                self._record(step.observation, row, seen, place)
                row[place, :, act.reward], row[place, :, act.first] = step.reward, step.terminated | step.truncated
            if self._bootstraps and any(step.final_observation for step in taken.values()):
                value_at_limit[:, t] = self._value_at_limit(
                    weights, row.copy(), list(map(np.copy, seen)), memory, taken
                )

        last = rows[steps], [image[steps].copy() for image in images]
        last_value = act.decision(act(weights, *last, memory)[0]).value
        action, logits, value = act.decision(np.stack(decisions, 1))
        inputs = act.inputs(*tree.map_structure(lambda x: x[:steps].swapaxes(0, 1), (rows, images)))
        _, _, reward, ended = act.inputs(rows[1:].swapaxes(0, 1), ())
        at_chunks = tuple(ops.stack(parts, 1) for parts in zip(*memories, strict=True))
        trajectory = Trajectory(inputs, logits, value, action, reward, ended, value_at_limit, last_value, at_chunks)
        return Position(act.inputs(*last), tuple(memory), ()), trajectory, failures

    def _value_at_limit(
        self, weights: Tensors, row: np.ndarray, images: list[np.ndarray], memory: list[Tensor], taken: dict[int, Step]
    ) -> np.ndarray:
        """Of each truncated copy's final observation, which takes the place of its next episode's first."""
        truncated = np.zeros(row.shape[:2], bool)
        for place, step in taken.items():
            if step.final_observation is not None:
                self._record(step.final_observation, row, images, place)
                row[place, :, self._act.first], truncated[place] = False, step.truncated
        decided, _ = self._act(weights, row, images, memory)
        return np.where(truncated, self._act.decision(decided).value, 0)

    def _start_records(self, start: Position, uniform: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        """Room for the inputs of every step and of the one that follows, with the first step's filled in."""
        act, (runs, steps, copies, _) = self._act, uniform.shape
        observation, action, reward, first = tree.map_structure(np.asarray, start.inputs)
        rows = np.zeros((steps + 1, runs, copies, act.width), np.float32)
        images = [np.zeros((steps + 1, *image.shape), image.dtype) for image in observation[1:]]
        self._record(observation, rows[0], [image[0] for image in images], slice(None))
        rows[0, ..., act.action], rows[0, ..., act.reward], rows[0, ..., act.first] = action, reward, first
        rows[:steps, ..., act.uniform] = uniform.swapaxes(0, 1)
        return rows, images

    def _record(self, observation: Tensor, row: np.ndarray, images: list[np.ndarray], place: int | slice) -> None:
        row[place, :, self._act.vector] = observation[0]
        for image, seen in zip(images, observation[1:], strict=True):
            image[place] = seen


def _stepped(envs: Mapping[int, VectorEnv], action: np.ndarray, failures: dict[int, Exception]) -> dict[int, Step]:
    """Adds to `failures`, and leaves out the places that are there."""
    results = {place: attempt(env.step, action[place]) for place, env in envs.items() if place not in failures}
    failures |= {place: result for place, result in results.items() if isinstance(result, Exception)}
    return {place: result for place, result in results.items() if isinstance(result, Step)}
