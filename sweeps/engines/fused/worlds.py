"""The two ways a rollout reaches its environments: inside the compiled program, or through a host callback."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from archs.interface import Interface, Packed
from archs.timeloop import Tensor
from sweeps.envs.arrays import tensorflow
from sweeps.envs.task import Task
from sweeps.envs.vector import Step, VectorEnv


class Transition(NamedTuple):
    state: Any
    observation: tuple[Tensor, ...]  # the next episode's first, where one ended
    reward: Tensor
    ended: Tensor
    truncated: Tensor
    final_state: Any


class TaskWorld:
    """A built-in task."""

    compiles = True

    def __init__(self, task: Task, interface: Interface) -> None:
        self.task, self.interface, self.xp = task, interface, tensorflow()
        self.truncates = task.truncates
        self.noise_size = 2 * task.noise_size

    def attached(self, envs: VectorEnv | None) -> AbstractContextManager[None]:
        return nullcontext()

    def reset(self, noise: Tensor) -> tuple[Any, tuple[Tensor, ...]]:
        state = tuple(self.task.reset(self.xp, noise[:, : self.task.noise_size]))
        return state, self.observe(state)

    def step(self, state: Any, action: Tensor, noise: Tensor) -> Transition:
        for_step, for_reset = tf.split(noise, 2, axis=1)
        final, reward, terminated, truncated = self.task.step(self.xp, state, action, for_step)
        ended = terminated | truncated
        state = tuple(
            tf.where(tf.reshape(ended, (-1, *[1] * (len(old.shape) - 1))), new, old)
            for new, old in zip(self.task.reset(self.xp, for_reset), final, strict=True)
        )
        return Transition(state, self.observe(state), reward, ended, truncated, final)

    def observe(self, state: Any) -> tuple[Tensor, ...]:
        seen = self.task.observe(self.xp, state)
        if self.interface.image_fields:
            return tf.zeros((seen.shape[0], 0)), seen
        return (tf.reshape(tf.cast(seen, tf.float32), (seen.shape[0], -1)),)


class HostWorld:
    """Whatever vector environment is attached. With none attached it stands still, so that a rollout can warm up."""

    compiles = False
    truncates = True
    noise_size = 0

    def __init__(self, interface: Interface, copies: int) -> None:
        self.copies = copies
        self.blank = tuple(np.zeros((copies, *shape), dtype) for shape, dtype in interface.packed_specs)
        self.envs: VectorEnv | None = None
        self.error: BaseException | None = None
        self._final = self.blank

    @contextmanager
    def attached(self, envs: VectorEnv | None) -> Iterator[None]:
        """Step `envs` inside this block, and afterwards raise whatever they raised."""
        self.envs, self.error = envs, None
        try:
            yield
        finally:
            self.envs = None
        if self.error is not None:
            raise self.error

    def step(self, state: Any, action: Tensor, noise: Tensor) -> Transition:
        examples = (*self.blank, np.zeros(self.copies, np.float32), *[np.zeros(self.copies, bool)] * 2)
        *observation, reward, ended, truncated = _call_host(self._step_on_host, [action], examples)
        return Transition(state, tuple(observation), reward, ended, truncated, state)

    def observe(self, state: Any) -> tuple[Tensor, ...]:
        """The final observation of the last step."""
        return tuple(_call_host(lambda: list(self._final), [], self.blank))

    def _step_on_host(self, action: np.ndarray) -> list[np.ndarray]:
        step = None
        if self.envs is not None and self.error is None:
            try:
                step = self.envs.step(action)
            except BaseException as error:  # TensorFlow would turn it into an UnknownError and lose the cause
                self.error = error
        if step is None:
            never = np.zeros(self.copies, bool)
            step = Step(self.blank, np.zeros(self.copies, np.float32), never, never, None)
        self._final = step.final_observation or self.blank
        return [*step.observation, step.reward, step.terminated | step.truncated, step.truncated]


def _call_host(function: Any, arguments: list[Tensor], examples: Packed) -> list[Tensor]:
    results = tf.numpy_function(function, arguments, [tf.as_dtype(example.dtype) for example in examples])
    results = tf.nest.flatten(results)
    for result, example in zip(results, examples, strict=True):
        result.set_shape(example.shape)
    return results
