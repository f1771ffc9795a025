"""Many copies of an environment, stepped together. A copy that ends is reset in the same step."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from archs.interface import Interface, Packed
from sweeps import activity
from sweeps.envs.tasks import compiled_task
from sweeps.spec import EnvConfig


class Step(NamedTuple):
    """`final_observation` is given when some copy was truncated, and only those copies' rows mean anything."""

    observation: Packed
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    final_observation: Packed | None


class Episode(NamedTuple):
    copy: int
    raw_return: float
    metrics: dict[str, float]
    cut_off: bool = False  # by `step_limit`, not by the environment


class Setup(NamedTuple):
    """How the copies of a Gymnasium environment are built and read."""

    seed: int = 0  # of their construction; `reset` takes another for their episodes
    interface: Interface | None = None  # a policy's own reading of the spaces
    runner: int = 0  # RLlib's env runner that holds them, of how many
    runners: int = 0


class VectorEnv(ABC):
    interface: Interface

    def __init__(self) -> None:
        self._finished: list[Episode] = []

    @abstractmethod
    def reset(self, seed: int) -> Packed: ...

    @abstractmethod
    def step(self, actions: np.ndarray) -> Step:
        """Take one packed action per copy. A copy is never both terminated and truncated."""

    def finished_episodes(self) -> list[Episode]:
        """The episodes that ended since the last call, in the order they ended."""
        finished, self._finished = self._finished, []
        return finished

    @abstractmethod
    def close(self) -> None: ...


def make_vector_env(
    env: EnvConfig, copies: int, step_limit: int | None = None, setup: Setup | None = None
) -> VectorEnv:
    """`step_limit` truncates any episode that gets that long."""
    from sweeps.envs.gym_vector import GymVectorEnv
    from sweeps.envs.task_vector import TaskVectorEnv
    from sweeps.envs.workers import WorkerVectorEnv

    if task := compiled_task(env):
        return TaskVectorEnv(task, copies, step_limit)
    activity.enter(activity.Stage.BUILDING_ENVIRONMENTS)
    if env.workers:
        return WorkerVectorEnv(env, copies, step_limit, setup or Setup())
    return GymVectorEnv(env, range(copies), step_limit, setup or Setup())
