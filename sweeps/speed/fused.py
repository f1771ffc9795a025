"""Timing the fused engine, on one run or on a pack."""

import time
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any

import numpy as np

from archs import backend
from archs.backend import Tensor
from sweeps import engines
from sweeps.engines.fused.task_rollout import TaskRollout
from sweeps.engines.fused.trainer import FusedTrainer
from sweeps.spec import RunSpec

_REPEATS = 5


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    started = time.perf_counter()
    result = function(*arguments)
    backend.wait_for(result)
    return result, time.perf_counter() - started


class TimedFusedRun:
    def __init__(self, spec: RunSpec, pack: int = 1) -> None:
        self.trainers = [FusedTrainer(spec.model_copy(update={"seed": spec.seed + place})) for place in range(pack)]
        self.pack: Any = engines.pack(self.trainers, pack)
        self.first = self.trainers[0]
        self.params = self.first.params

    def iterate(self) -> tuple[int, float]:
        started = time.perf_counter()
        for result in self.pack.train(self.trainers):  # which reads the results, and so waits for the device
            if isinstance(result, Exception):
                raise result
        return len(self.trainers) * self.first.config.train.batch_steps, time.perf_counter() - started

    def split(self) -> tuple[float, float, float]:
        collect, learn = self._halves()
        collecting, learning = [], []
        for _ in range(_REPEATS):
            trajectory, seconds = timed(collect)
            collecting.append(seconds)
            learning.append(timed(learn, trajectory)[1])
        replay = self._replay(trajectory.action)
        backend.wait_for(replay())
        stepping = min(median(timed(replay)[1] for _ in range(_REPEATS)), median(collecting))
        return stepping, median(collecting) - stepping, median(learning)

    def actor(self) -> Any:
        return self.first.policy().act

    def close(self) -> None:
        for trainer in self.trainers:
            trainer.close()

    def _halves(self) -> tuple[Callable[[], Any], Callable[[Any], Any]]:
        """An iteration's rollout, and its updates."""
        if len(self.trainers) == 1:
            return self.first.collect, self.first.learn
        draws = self.pack.draw(self.trainers)
        return lambda: self.pack.collect(self.trainers, draws)[0], partial(self.pack.learn, draws=draws)

    def _replay(self, actions: Tensor) -> Callable[[], Any]:
        """Step the environments alone, with recorded actions."""
        rollout, is_packed = self.first.programs.rollout, len(self.trainers) > 1
        if not isinstance(rollout, TaskRollout):
            by_run = zip(self.trainers, np.asarray(actions) if is_packed else [np.asarray(actions)], strict=True)
            steps = [partial(run.envs.step, action) for run, own in by_run if run.envs for action in own]
            return lambda: [step().reward for step in steps]
        world = rollout.world

        def step(state: Any, inputs: tuple[Tensor, Tensor]) -> tuple[Any, tuple[Tensor, ...]]:
            moved = world.step(state, *inputs)
            return moved.state, (moved.reward, *moved.observation)

        position = (self.pack if is_packed else self.first).position
        dtypes = ["float32", *(x.dtype for x in position.inputs.observation)]

        def replay(state: Any, inputs: tuple[Tensor, Tensor]) -> Any:
            return backend.scan(step, state, inputs, dtypes)

        compiled = backend.jit(backend.map_runs(replay) if is_packed else replay)
        noise = np.random.default_rng(0).random((*actions.shape[:-1], world.noise_size), np.float32)
        return partial(compiled, position.world, (actions, backend.as_tensor(noise)))
