"""Copies of a slow environment, shared out among worker processes."""

from itertools import pairwise
from typing import Any

import numpy as np

from archs.interface import Interface, Packed
from sweeps.child import Child
from sweeps.envs.gym_vector import GymVectorEnv
from sweeps.envs.vector_base import Episode, Setup, Step, VectorEnv
from sweeps.spec import EnvConfig


class WorkerCopies(GymVectorEnv):
    """The copies that one worker holds."""

    def describe(self) -> Interface:
        return self.interface

    def step_and_report(self, actions: np.ndarray) -> tuple[Step, list[Episode]]:
        return self.step(actions), self.finished_episodes()


class WorkerVectorEnv(VectorEnv):
    def __init__(self, env: EnvConfig, copies: int, step_limit: int | None, setup: Setup) -> None:
        super().__init__()
        count = min(env.workers, copies)
        self._bounds = list(pairwise(copies * index // count for index in range(count + 1)))
        self._workers = [
            Child(f"{__name__}:WorkerCopies", env, range(*bounds), step_limit, setup) for bounds in self._bounds
        ]
        self._replies()
        self.interface = self._workers[0].call("describe")

    def reset(self, seed: int) -> Packed:
        self._finished = []
        for worker in self._workers:
            worker.send("reset", seed)
        return _joined(self._replies())

    def step(self, actions: np.ndarray) -> Step:
        for worker, (start, stop) in zip(self._workers, self._bounds, strict=True):
            worker.send("step_and_report", actions[start:stop])
        steps = []
        for step, episodes in self._replies():
            steps.append(step)
            self._finished += episodes
        reward, terminated, truncated = _joined([step[1:4] for step in steps])
        final = _joined([step.final_observation or step.observation for step in steps]) if truncated.any() else None
        return Step(_joined([step.observation for step in steps]), reward, terminated, truncated, final)

    def close(self) -> None:
        for worker in self._workers:
            worker.close()

    def _replies(self) -> list[Any]:
        try:
            return [worker.receive() for worker in self._workers]
        except BaseException:
            self.close()
            raise


def _joined(shares: list[Packed]) -> Packed:
    return tuple(np.concatenate(arrays) for arrays in zip(*shares, strict=True))
