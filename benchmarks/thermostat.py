"""A task in raw physical units, for trying settings where nothing is near unit scale."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

STEPS, TARGET = 80, 340.0


class Thermostat(gymnasium.Env):
    """Hold a tank at 340 K. The heater acts through a hidden, slow element, and the hidden loss differs by episode."""

    observation_space = spaces.Box(0, 1000, (1,), np.float32)
    action_space = spaces.Discrete(5)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.kelvin, self.loss = self.np_random.uniform((310, 1), (370, 7))
        self.element, self.time = 0.0, 0
        return np.array([self.kelvin], np.float32), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.element += 0.2 * (2 * action - self.element)
        self.kelvin = max(self.kelvin + self.element - self.loss, 250.0)
        self.time += 1
        return np.array([self.kelvin], np.float32), -10 * abs(self.kelvin - TARGET), False, self.time == STEPS, {}
