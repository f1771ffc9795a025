"""A batch of a task, stepped by NumPy."""

import numpy as np

from archs.interface import Interface, Packed
from sweeps.activity import moved
from sweeps.envs.arrays import NUMPY
from sweeps.envs.task import State, Task, packed_observation
from sweeps.envs.vector_base import Episode, Step, VectorEnv
from sweeps.spec import EnvConfig


def task_generator(seed: int) -> np.random.Generator:
    """A child stream: an actor that draws from `default_rng(seed)` would otherwise see the task's own noise."""
    return np.random.default_rng(seed).spawn(1)[0]


class TaskVectorEnv(VectorEnv):
    def __init__(self, task: Task, copies: int, step_limit: int | None = None, env: EnvConfig | None = None) -> None:
        """`env` may pick fields of the observation."""
        super().__init__()
        fields = (env.obs_keys, env.action_mask) if env else ()
        self.interface = Interface.of(task.observation_space, task.action_space, *fields)
        self._task, self._copies, self._step_limit = task, copies, step_limit or np.inf

    def reset(self, seed: int) -> Packed:
        self._random = task_generator(seed)
        self._returns, self._lengths = np.zeros(self._copies), np.zeros(self._copies, int)
        self._finished = []
        self.state = self._task.reset(NUMPY, self._noise())
        return self._observe()

    def step(self, actions: np.ndarray) -> Step:
        actions = self._task.within_bounds(NUMPY, actions)
        self.state, reward, terminated, truncated = self._task.step(NUMPY, self.state, actions, self._noise())
        moved()
        self._returns += reward
        self._lengths += 1
        cut_off = (self._lengths >= self._step_limit) & ~(terminated | truncated)
        truncated = truncated | cut_off
        final = self._observe() if truncated.any() else None
        ended = terminated | truncated
        if ended.any():
            for copy in np.flatnonzero(ended).tolist():
                # Rounded, because float32 rewards would add up to a hair above a perfect score.
                raw_return = round(self._returns.item(copy), 6)
                self._finished.append(Episode(copy, raw_return, self._lengths.item(copy), {}, cut_off.item(copy)))
            self._returns[ended], self._lengths[ended] = 0, 0
            pairs = zip(self._task.reset(NUMPY, self._noise()), self.state, strict=True)
            self.state = tuple(np.where(ended.reshape(-1, *[1] * (old.ndim - 1)), new, old) for new, old in pairs)
        return Step(self._observe(), reward, terminated, truncated, final)

    def compiled_state(self) -> State:
        """NumPy may have made its floats wider than a program's."""
        return tuple(part.astype(np.float32) if part.dtype.kind == "f" else part for part in self.state)

    def close(self) -> None:
        pass

    def _noise(self) -> np.ndarray:
        return self._random.random((self._copies, self._task.noise_size), np.float32)

    def _observe(self) -> Packed:
        return tuple(map(np.ascontiguousarray, packed_observation(NUMPY, self._task, self.state, self.interface)))
