"""An environment as it was written for gym 0.21."""

import gym
import numpy as np


class Walk(gym.Env):
    def __init__(self, limit=2):
        place = gym.spaces.Tuple([gym.spaces.Discrete(100), gym.spaces.Box(0, 9, (1,))])
        self.observation_space = gym.spaces.Dict({"place": place, "lights": gym.spaces.MultiBinary(2)})
        self.action_space = gym.spaces.MultiDiscrete([2, 3])
        self.limit = limit

    def seed(self, seed=None):
        self.random = np.random.RandomState(seed)

    def reset(self):
        self.time, self.start = 0, self.random.randint(100)
        return self._observe()

    def step(self, action):
        self.time += 1
        is_late = self.time == self.limit
        return self._observe(), float(action[1]), bool(action[0]) or is_late, {"TimeLimit.truncated": is_late}

    def _observe(self):
        return {"place": (self.start, np.float32([self.time])), "lights": np.int8([1, 0])}


gym.register("OldWalk-v0", entry_point=Walk, max_episode_steps=3, kwargs={"limit": 9})
