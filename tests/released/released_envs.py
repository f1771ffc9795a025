"""The environments of the fixtures. A store notices any change to this file, so it is never edited."""

import gymnasium
import numpy as np
from gymnasium import spaces

OBSERVATIONS = {
    "discrete": spaces.Discrete(5, start=-1),
    "multi_discrete": spaces.MultiDiscrete([2, 3]),
    "multi_binary": spaces.MultiBinary(3),
    "vector": spaces.Box(-1, 1, (3,)),
    "grey": spaces.Box(0, 255, (6, 6), np.uint8),
    "rgb": spaces.Box(0, 255, (6, 6, 3), np.uint8),
    "channels_first": spaces.Box(0, 1, (3, 6, 6)),
    "grey_stack": spaces.Box(0, 255, (8, 6, 6), np.uint8),
    "rgb_stack": spaces.Box(0, 255, (2, 5, 5, 3), np.uint8),
    "ten_bits": spaces.Box(0, 1023, (6, 6, 1), np.uint16),
    "tuple": spaces.Tuple([spaces.Discrete(2), spaces.Box(-1, 1, (2,))]),
}
OBSERVATIONS["everything"] = spaces.Dict(OBSERVATIONS)
OBSERVATIONS["masked"] = spaces.Dict({"seen": spaces.Discrete(3), "legal": spaces.MultiBinary(3)})
ACTIONS = {
    "real": spaces.Box(-9, 9, (1,)),
    "whole": spaces.Box(0, np.inf, (1,), np.int32),
    "choice": spaces.Discrete(3),
}


def draw(space, random):
    if isinstance(space, spaces.Dict):
        return {key: draw(part, random) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(draw(part, random) for part in space)
    if isinstance(space, spaces.Discrete):
        return int(space.start + random.integers(space.n))
    if isinstance(space, spaces.Box):
        return random.uniform(space.low, space.high).astype(space.dtype)
    return random.integers(getattr(space, "nvec", 2), size=space.shape)


class Echo(gymnasium.Env):
    """Shows noise and pays the action, so its score moves with any change in how a policy reads or acts."""

    def __init__(self, sees="vector", does="real"):
        self.observation_space, self.action_space = OBSERVATIONS[sees], ACTIONS[does]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return draw(self.observation_space, self.np_random), {}

    def step(self, action):
        self.time += 1
        return draw(self.observation_space, self.np_random), float(np.sum(action)), self.time == 4, False, {}


class DrawnOnce(Echo):
    def __init__(self):
        super().__init__()
        self.level = np.random.random()
