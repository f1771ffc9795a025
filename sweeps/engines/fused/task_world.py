"""A task as a rollout sees it: packed observations, and a reset in the step that ends an episode."""

from typing import Any, NamedTuple

from keras import ops

from archs.backend import Tensor
from archs.interface import Interface
from sweeps.envs.arrays import compiled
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
        self.task, self.interface, self.xp = task, interface, compiled()
        self.noise_size = 2 * task.noise_size

    def reset(self, noise: Tensor) -> tuple[Any, tuple[Tensor, ...]]:
        state = tuple(self.task.reset(self.xp, noise[:, : self.task.noise_size]))
        return state, self.observe(state)

    def step(self, state: Any, action: Tensor, noise: Tensor) -> Transition:
        for_step, for_reset = ops.split(noise, 2, axis=1)
        final, reward, terminated, truncated = self.task.step(
            self.xp, state, self.task.within_bounds(self.xp, action), for_step
        )
        ended = terminated | truncated
        state = tuple(
            ops.where(ops.reshape(ended, (-1, *[1] * (len(old.shape) - 1))), new, old)
            for new, old in zip(self.task.reset(self.xp, for_reset), final, strict=True)
        )
        return Transition(state, self.observe(state), reward, ended, truncated, final)

    def observe(self, state: Any) -> tuple[Tensor, ...]:
        seen = self.task.observe(self.xp, state)
        if self.interface.image_fields:
            return ops.zeros((seen.shape[0], 0)), ops.cast(seen, self.interface.image_fields[0].dtype)
        return (ops.reshape(ops.cast(seen, "float32"), (seen.shape[0], -1)),)
