"""Timing the rllib engine, and RLlib's stock models. The process must have the engine's `child_environment`."""

from typing import Any

import numpy as np

from archs.policy import Policy
from sweeps.engines.rllib.run import Host
from sweeps.envs.make import describe_env
from sweeps.spec import RunSpec
from sweeps.speed.stopwatch import split_iteration


class Run:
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
        runner = self._host.forward("local_runner")
        return split_iteration(self.iterate, (runner, "sample"), (runner.env.envs, "step"))

    def actor(self) -> Any:
        actor = self._host.forward("actor")
        if isinstance(actor, Policy):
            return actor.act
        interface, reward, first = describe_env(self._env).interface, np.zeros(1, np.float32), np.zeros(1, bool)
        actor.begin(1, 0, False)
        return lambda observation: interface.unpack_actions(actor.step(interface.pack([observation]), reward, first))

    def close(self) -> None:
        self._host.close()
