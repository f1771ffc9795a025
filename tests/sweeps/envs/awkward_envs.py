"""Environments that would give a wrong number if their copies were taken at face value."""

import random

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import NormalizeObservation, TimeLimit


class Level(gymnasium.Env):
    """Draws its level once, from both global generators, and shows it. Pays what `reset` was told to."""

    observation_space, action_space = spaces.Box(0, 1, (2,)), spaces.Discrete(2)

    def __init__(self):
        self.level = np.float32([random.random(), np.random.random()])

    def reset(self, *, seed=None, options=None):
        self.pay = (options or {}).pop("pay", 0)
        return self.level, {}

    def step(self, action):
        return self.level, self.pay, True, False, {}


class Dice(gymnasium.Env):
    """Rolls with a space of its class, one of its own, and one that is neither for observations nor for actions."""

    observation_space = spaces.Box(0, 1, (3,))

    def __init__(self):
        self.action_space, self.extra = spaces.Box(0, 1), spaces.Dict({"roll": spaces.Box(0, 1)})

    def reset(self, *, seed=None):
        rolls = self.observation_space.sample()[:1], self.action_space.sample(), self.extra["roll"].sample()
        return np.concatenate(rolls), {}

    def step(self, action):
        return self.reset()[0], 0, False, False, {}


class Adapter(gymnasium.Env):
    """Holds an environment without being a `Wrapper`."""

    def __init__(self, game):
        self.game, self.observation_space, self.action_space = game, game.observation_space, game.action_space


ONLY_ONE = Level()


def shared(inside=None):
    return {None: lambda env: env, "wrapper": lambda env: TimeLimit(env, 5), "adapter": Adapter}[inside](ONLY_ONE)


def normalized(frozen=False):
    env = NormalizeObservation(Level())
    env.update_running_mean = not frozen
    return TimeLimit(env, 5)


class Corridor(Level):
    """Written for RLlib."""

    def __init__(self, env_config):
        self.level = np.float32([env_config.get("length", 0), env_config.vector_index])


def corridor(config=None):
    return Corridor(config)
