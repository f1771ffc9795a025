"""Timing the rllib engine, and RLlib's stock models. The process must have the engine's `environment`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from archs.policy import Policy
from sweeps.engines.rllib.run import Host
from sweeps.engines.stopwatch import IterationTimer, Stopwatch
from sweeps.envs.make import describe_env
from sweeps.envs.vector import VectorEnv
from sweeps.spec import RunSpec


@dataclass
class _TimedSampler:
    """Wraps the input reader from which an RLlib env runner takes its rollouts."""

    sampler: Any
    stopwatch: Stopwatch

    def next(self) -> Any:
        with self.stopwatch:
            return self.sampler.next()


@dataclass
class _TimedEnvs:
    """Wraps our vector environment."""

    envs: VectorEnv
    stopwatch: Stopwatch

    def step(self, actions: np.ndarray) -> Any:
        with self.stopwatch:
            return self.envs.step(actions)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.envs, name)


class TimedRLlibRun:
    def __init__(self, spec: RunSpec) -> None:
        self._train, self._env, self._host = spec.config.train, spec.config.env, Host()
        self.params, self._steps, self._seconds = self._host.start(spec), 0, 0.0

    def iterate(self) -> tuple[int, float]:
        progress = self._host.forward("train")
        added = progress.steps - self._steps, progress.seconds - self._seconds
        self._steps, self._seconds = progress.steps, progress.seconds
        return added

    def split(self) -> tuple[float, float, float] | None:
        if self._train.num_env_runners or self._train.algorithm != "ppo":
            return None
        runner, timer = self._host.forward("local_runner"), IterationTimer()
        runner.input_reader = _TimedSampler(runner.input_reader, timer.rollout)
        runner.env.envs = _TimedEnvs(runner.env.envs, timer.env_step)
        return timer.split(self.iterate)

    def actor(self) -> Any:
        actor = self._host.forward("actor")
        if isinstance(actor, Policy):
            return actor.act
        interface, reward, first = describe_env(self._env).interface, np.zeros(1, np.float32), np.zeros(1, bool)
        actor.begin(1, 0, False)
        return lambda observation: interface.unpack_actions(actor.step(interface.pack([observation]), reward, first))

    def close(self) -> None:
        self._host.close()
