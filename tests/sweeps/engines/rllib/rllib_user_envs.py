import gymnasium
import numpy as np
from gymnasium import spaces


class Everything(gymnasium.Env):
    """Every kind of field and action at once. It refuses an action that its mask forbids."""

    observation_space = spaces.Dict(
        {
            "camera": spaces.Box(0, 255, (6, 6, 3), np.uint8),
            "body": spaces.Tuple([spaces.Discrete(3, start=1), spaces.Box(-1, 1, (2,))]),
            "legal": spaces.MultiBinary(5),
        }
    )
    action_space = spaces.Tuple([spaces.Box(0, 10, (2,)), spaces.MultiDiscrete([2, 3])])

    def __init__(self, strict=True, breaks=False):
        self.strict, self.breaks = strict, breaks

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._observe(), {}

    def step(self, action):
        if self.breaks:
            raise OSError("the simulator has gone")
        assert self.action_space.contains(action)
        assert not self.strict or action[1][1] != self.forbidden
        ending = self.np_random.random()
        return self._observe(), float(action[0][0] * self.np_random.random()), ending < 0.1, ending > 0.95, {}

    def _observe(self):
        random = self.np_random
        self.forbidden = random.integers(3)
        return {
            "camera": random.integers(256, size=(6, 6, 3), dtype=np.uint8),
            "body": (random.integers(1, 4), random.uniform(-1, 1, 2).astype(np.float32)),
            "legal": (np.arange(5) != 2 + self.forbidden).astype(np.int8),
        }
