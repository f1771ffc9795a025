"""One game written twice: as a Gymnasium class, and as a `Task`, which is compiled and so trains much faster.

Walk over the key, then to the door in the far corner. The key's place is shown only at the first step, and nothing
shows whether you hold it. `key_door.yaml` sweeps both.
"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

import sweeps
from archs.options import Settings

MOVES = np.array([[1, 0], [0, 1], [-1, 0], [0, -1]], np.float32)


class KeyDoorEnv(gymnasium.Env):
    def __init__(self, size: int = 3) -> None:
        self.size, self.time_limit = size, 4 * size
        self.observation_space, self.action_space = spaces.Box(-1, 1, (4,), np.float32), spaces.Discrete(4)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.time, self.has_key = 0, False
        self.place, self.key = np.zeros(2, np.float32), self.np_random.integers(self.size, size=2).astype(np.float32)
        return self._observe(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.time += 1
        self.place = np.clip(self.place + MOVES[action], 0, self.size - 1)
        self.has_key |= np.array_equal(self.place, self.key)
        at_door = bool(self.place.min() == self.size - 1)
        return (
            self._observe(),
            float(at_door and self.has_key),
            at_door,
            not at_door and self.time >= self.time_limit,
            {},
        )

    def _observe(self) -> np.ndarray:
        return np.concatenate([self.place, (self.key + 1) * (self.time < 1)]) / self.size


class KeyDoor(sweeps.Task):
    """Every array has a row for each copy of the game, and `xp` stands in for NumPy."""

    class Options(Settings):
        size: int = 3

    truncates = True
    noise_size = 2  # random numbers for each call

    def configure(self) -> None:
        self.observation_space, self.action_space = spaces.Box(-1, 1, (4,), np.float32), spaces.Discrete(4)
        self.score_range, self.max_steps = (0.0, 1.0), 4 * self.options.size

    def reset(self, xp: Any, noise: Any) -> tuple:
        zeros = xp.zeros_like(noise)
        return zeros[:, 0], zeros[:, 0], zeros, xp.floor(noise * self.options.size)  # time, has_key, place, key

    def observe(self, xp: Any, state: tuple) -> Any:
        time, _, place, key = state
        return xp.join([place, (key + 1) * xp.to_float(time[:, None] < 1)]) / self.options.size

    def step(self, xp: Any, state: tuple, action: Any, noise: Any) -> tuple:
        time, has_key, place, key = state
        last = self.options.size - 1
        place = xp.clip(place + xp.to_float(action == np.arange(4, dtype=np.float32)) @ MOVES, 0, last)
        has_key = xp.maximum(has_key, xp.to_float(xp.row_sum(abs(place - key)) == 0))
        at_door = xp.row_sum(place) == 2 * last
        out_of_time = ~at_door & (time + 1 >= self.max_steps)
        return (time + 1, has_key, place, key), has_key * xp.to_float(at_door), at_door, out_of_time
