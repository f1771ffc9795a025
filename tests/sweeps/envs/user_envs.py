"""Environments as users write them, faults included."""

import os
import random

import gymnasium
import numpy as np
from gymnasium import spaces


class Counter(gymnasium.Env):
    """Shows its step count in one reused buffer, and pays the action. Action 1 ends it; otherwise time runs out."""

    observation_space, action_space = spaces.Box(0, np.inf, (1,)), spaces.Discrete(2)

    def __init__(self, limit=3, fault=None):
        self.limit, self.fault, self.buffer = limit, fault, np.zeros(1, np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.buffer[:] = 0
        return self.buffer if self.fault == "old_reset" else (self.buffer, {})

    def step(self, action):
        self.buffer += 1
        if self.fault == "raises":
            raise KeyError("the simulator lost its map")
        if self.fault == "exits":
            os._exit(7)
        observation = {"nan": self.buffer * np.nan, "shape": np.zeros(2)}.get(self.fault, self.buffer)
        rewards = {"nan_reward": np.nan, "no_reward": None, "two_rewards": np.ones(2), "boxed": np.ones(1)}
        info = {"success": action == 1, "pid": os.getpid(), "name": "counter"}
        result = observation, rewards.get(self.fault, action), action == 1, self.buffer[0] >= self.limit, info
        return result[:4] if self.fault == "four_values" else result


class Careless(Counter):
    """Draws from the global generators, and ignores its seed."""

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, random.random() + np.random.random(), *rest


class Shift(gymnasium.ObservationWrapper):
    def __init__(self, env, by):
        super().__init__(env)
        self.by = by

    def observation(self, observation):
        return observation + self.by


class Doubled(gymnasium.RewardWrapper):
    def reward(self, reward):
        return 2 * reward


def not_an_env():
    return "maze"


gymnasium.register("UserCounter-v0", entry_point=Counter)
