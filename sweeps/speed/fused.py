"""Timing the fused engine."""

import time
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any

import keras

from archs import backend
from archs.backend import Tensor
from sweeps.engines.fused.task_rollout import TaskRollout
from sweeps.engines.fused.trainer import FusedTrainer
from sweeps.spec import RunSpec

_REPEATS = 5


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    backend.wait_for_devices()
    started = time.perf_counter()
    result = function(*arguments)
    backend.wait_for_devices()
    return result, time.perf_counter() - started


class Run:
    def __init__(self, spec: RunSpec) -> None:
        self.trainer = FusedTrainer(spec)
        self.params = self.trainer.params

    def iterate(self) -> tuple[int, float]:
        return self.trainer.config.train.batch_steps, timed(self.trainer.train)[1]

    def split(self) -> tuple[float, float, float]:
        collecting, learning = [], []
        for _ in range(_REPEATS):
            trajectory, seconds = timed(self.trainer.collect)
            collecting.append(seconds)
            learning.append(timed(self.trainer.learn, trajectory)[1])
        replay = self._replay(trajectory.action)
        replay()
        stepping = min(median(timed(replay)[1] for _ in range(_REPEATS)), median(collecting))
        return stepping, median(collecting) - stepping, median(learning)

    def actor(self) -> Any:
        return self.trainer.policy().act

    def close(self) -> None:
        self.trainer.close()

    def _replay(self, actions: Tensor) -> Callable[[], Any]:
        """Step the environments alone, with recorded actions."""
        envs, rollout = self.trainer.envs, self.trainer.programs.rollout
        if envs is not None:
            return lambda: [envs.step(action) for action in actions.numpy()]
        assert isinstance(rollout, TaskRollout)
        world = rollout.world

        def step(state: Any, inputs: tuple[Tensor, Tensor]) -> tuple[Any, tuple[Tensor, ...]]:
            moved = world.step(state, *inputs)
            return moved.state, (moved.reward, *moved.observation)

        position = self.trainer.position
        dtypes = ["float32", *(part.dtype for part in position.inputs.observation)]
        compiled = backend.jit(partial(backend.scan, step, output_dtypes=dtypes))
        noise = keras.random.uniform((*actions.shape[:2], world.noise_size), seed=0)
        return lambda: compiled(position.world, (actions, noise))
