"""Timing the fused engine on a pack, which may be of one."""

import time
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any

import numpy as np

from archs import backend
from archs.backend import Tensor
from sweeps.engines.fused.trainer import CALL_SECONDS, FusedRun, FusedTrainer, or_raise
from sweeps.spec import RunSpec

_REPEATS = 5
_ENDLESS = 10**12  # steps


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    started = time.perf_counter()
    result = function(*arguments)
    backend.wait_for(result)
    return result, time.perf_counter() - started


class TimedFusedRun:
    def __init__(self, spec: RunSpec, pack: int = 1) -> None:
        config = spec.config.model_copy(update={"steps": _ENDLESS})
        self.runs = [FusedRun(spec.model_copy(update={"seed": spec.seed + n, "config": config})) for n in range(pack)]
        self.trainer, self.params = FusedTrainer(self.runs, pack), self.runs[0].params

    def iterate(self) -> tuple[int, float]:
        """One call, as in a sweep. It reads the metrics, and so waits for the device."""
        started = time.perf_counter()
        curves = self.trainer.train(self.runs, CALL_SECONDS)
        seconds = time.perf_counter() - started
        points = [or_raise(point) for curve in curves for point in curve]
        return len(points) * self.runs[0].config.train.batch_steps, seconds

    def split(self) -> tuple[float, float, float]:
        trainer, collecting, learning = self.trainer, [], []
        for _ in range(_REPEATS):
            (position, trajectory, _), seconds = timed(trainer.roll_out, self.runs)
            collecting.append(seconds)
            learning.append(timed(trainer.programs.learn, trainer.state, trainer.numbers, position, trajectory)[1])
        replay = self._replay(trajectory.action)
        backend.wait_for(replay())
        stepping = min(median(timed(replay)[1] for _ in range(_REPEATS)), median(collecting))
        return stepping, median(collecting) - stepping, median(learning)

    def actor(self) -> Any:
        return self.runs[0].policy().act

    def close(self) -> None:
        for run in self.runs:
            run.close()

    def _replay(self, actions: Tensor) -> Callable[[], Any]:
        """Step the environments alone, with recorded actions."""
        rollout, position = self.runs[0].iteration.rollout, self.trainer.state.position
        if rollout is None:
            by_run = zip(self.runs, np.asarray(actions), strict=True)
            steps = [partial(run.envs.step, action) for run, own in by_run if run.envs for action in own]
            return lambda: [step().reward for step in steps]
        world = rollout.world

        def step(state: Any, inputs: tuple[Tensor, ...]) -> tuple[Any, tuple[Tensor, ...]]:
            moved = world.step(state, *inputs)
            return moved.state, (moved.reward, *world.observe(moved.state))

        dtypes = ["float32", *(x.dtype for x in position.inputs.observation)]
        compiled = backend.jit(backend.map_runs(lambda state, inputs: backend.scan(step, state, inputs, dtypes)))
        noise = np.random.default_rng(0).random((2, *actions.shape[:-1], world.task.noise_size), np.float32)
        return partial(compiled, position.world, (actions, *map(backend.as_tensor, noise)))
