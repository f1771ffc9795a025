"""A batch of a task, stepped by NumPy."""

from collections.abc import Sequence

import numpy as np

from archs.interface import Interface, Packed
from sweeps.activity import moved
from sweeps.envs.arrays import NUMPY
from sweeps.envs.task import Task
from sweeps.envs.vector_base import Episode, Step, VectorEnv

DRAWS_AHEAD = 32  # so that Python visits a run's generator only once in so many steps


class Noise:
    """Uniform noise for several runs at once, each from its own generator.

    Each run gets the numbers that `generator.random((copies, size), np.float32)` would give it, call after call.
    """

    def __init__(self, generators: Sequence[np.random.Generator], copies: int, size: int) -> None:
        self._generators = generators
        self._ahead = np.empty((len(generators), DRAWS_AHEAD, copies, size), np.float32)
        self._used = np.full(len(generators), DRAWS_AHEAD)

    def draw(self, wanted: np.ndarray | None = None) -> np.ndarray:
        """`[runs * copies, size]`. A run that has no copy in the mask `wanted` will get the same numbers again."""
        runs, _, copies, size = self._ahead.shape
        for run in np.flatnonzero(self._used == DRAWS_AHEAD).tolist():
            self._generators[run].random(dtype=np.float32, out=self._ahead[run])
            self._used[run] = 0
        drawn = self._ahead[np.arange(runs), self._used]
        self._used += 1 if wanted is None else wanted.reshape(runs, copies).any(axis=1)
        return drawn.reshape(runs * copies, size)


class TaskVectorEnv(VectorEnv):
    def __init__(self, task: Task, copies: int, step_limit: int | None = None) -> None:
        super().__init__()
        self.interface = Interface.of(task.observation_space, task.action_space)
        self._task, self._copies, self._step_limit = task, copies, step_limit or np.inf

    def reset(self, seed: int) -> Packed:
        return self.reset_runs([seed])

    def reset_runs(self, seeds: Sequence[int]) -> Packed:
        """Give each seed an equal share of the copies, which then do what a vector with that seed alone would."""
        # A child stream: an actor that draws from `default_rng(seed)` would otherwise see the task's own noise.
        generators = [np.random.default_rng(seed).spawn(1)[0] for seed in seeds]
        self._noise = Noise(generators, self._copies // len(seeds), self._task.noise_size)
        self._returns, self._lengths = np.zeros(self._copies), np.zeros(self._copies, int)
        self._finished = []
        self._state = self._task.reset(NUMPY, self._noise.draw())
        return self._observe()

    def step(self, actions: np.ndarray) -> Step:
        actions = self._task.within_bounds(NUMPY, actions)
        self._state, reward, terminated, truncated = self._task.step(NUMPY, self._state, actions, self._noise.draw())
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
            pairs = zip(self._task.reset(NUMPY, self._noise.draw(ended)), self._state, strict=True)
            self._state = tuple(np.where(ended.reshape(-1, *[1] * (old.ndim - 1)), new, old) for new, old in pairs)
        return Step(self._observe(), reward, terminated, truncated, final)

    def close(self) -> None:
        pass

    def _observe(self) -> Packed:
        observation = self._task.observe(NUMPY, self._state)
        if self.interface.image_fields:
            return np.zeros((self._copies, 0), np.float32), observation.astype(self.interface.image_fields[0].dtype)
        return (np.ascontiguousarray(observation.reshape(self._copies, -1), np.float32),)
