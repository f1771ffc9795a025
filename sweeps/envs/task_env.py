"""A task as an ordinary Gymnasium environment."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from sweeps.envs.arrays import NUMPY
from sweeps.envs.task import Task
from sweeps.envs.tasks import TASKS


class TaskEnv(gymnasium.Env):
    def __init__(self, task: str | type[Task], render_mode: None = None, **args: Any) -> None:
        self.task = (TASKS[task] if isinstance(task, str) else task)(**args)
        self.observation_space, self.action_space = self.task.observation_space, self.task.action_space

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._state = self.task.reset(NUMPY, self._noise())
        return self._observe(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        packed, space = np.array(action, np.float32).reshape(1, -1), self.action_space
        if isinstance(space, spaces.Box):
            packed = self.task.within_bounds(
                NUMPY, 2 * (packed - space.low.ravel()) / (space.high - space.low).ravel() - 1
            )
        self._state, reward, terminated, truncated = self.task.step(NUMPY, self._state, packed, self._noise())
        return self._observe(), float(reward[0]), bool(terminated[0]), bool(truncated[0]), {}

    def _noise(self) -> np.ndarray:
        return self.np_random.random((1, self.task.noise_size), np.float32)

    def _observe(self) -> Any:
        return self.task.as_observation(self.task.observe(NUMPY, self._state)[0])
