"""A built-in task as a rollout sees it: packed observations, and a reset in the step that ends an episode."""

from typing import Any, NamedTuple

import tensorflow as tf

from archs.interface import Interface
from archs.timeloop import Tensor
from sweeps.envs.arrays import tensorflow
from sweeps.envs.task import Task


class Transition(NamedTuple):
    state: Any
    observation: tuple[Tensor, ...]  # the next episode's first, where one ended
    reward: Tensor
    ended: Tensor
    truncated: Tensor
    final_state: Any


class TaskWorld:
    def __init__(self, task: Task, interface: Interface) -> None:
        self.task, self.interface, self.xp = task, interface, tensorflow()
        self.noise_size = 2 * task.noise_size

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
