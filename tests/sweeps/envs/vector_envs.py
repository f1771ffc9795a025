"""Vector environments and factories, as users write them."""

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.vector.utils import batch_space
from gymnasium.wrappers import vector as vector_wrappers


class Counters(gymnasium.vector.VectorEnv):
    """Counts its steps in one reused array, and pays the count. Action 1 ends an episode, and time runs out at 3."""

    single_observation_space, single_action_space = spaces.Box(0, 3, (1,)), spaces.Discrete(2)

    def __init__(self, mode, num_envs, tells_final=True):
        self.num_envs, self.tells_final, self.metadata = num_envs, tells_final, {"autoreset_mode": mode}
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.count, self.ended = np.zeros((num_envs, 1), np.float32), np.zeros(num_envs, bool)

    def reset(self, *, seed=None, options=None):
        heeds_mask = options and self.metadata["autoreset_mode"] == "Disabled"
        rows = options["reset_mask"] if heeds_mask else slice(None)
        self.count[rows], self.ended[rows] = 0, False
        return self.count, {}

    def step(self, actions):
        mode = self.metadata["autoreset_mode"]
        assert mode == "NextStep" or not self.ended.any()
        self.count += 1
        self.count[self.ended] = 0
        reward, terminated = self.count[:, 0].copy(), (actions == 1) & ~self.ended
        self.ended, info = terminated | (reward == 3), {"won": terminated}
        truncated = reward == 3
        if mode == "SameStep":
            info = {"final_obs": self.count.copy(), "_final_obs": self.ended, "final_info": info}
            self.count[self.ended], self.ended = 0, np.zeros_like(self.ended)
        return self.count, reward, terminated, truncated, info if self.tells_final else {}


def cartpole(limit=20, wrapper=None):
    """As in SB3 and CleanRL."""

    def thunk():
        env = gymnasium.make("CartPole-v1", max_episode_steps=limit)
        return getattr(gymnasium.wrappers, wrapper)(env) if wrapper else env

    return thunk


def cartpoles(mode, num_envs=8, in_processes=False, outside=(), wrapper=None, **options):
    kind = AsyncVectorEnv if in_processes else SyncVectorEnv
    made = kind([cartpole(wrapper=wrapper)] * num_envs, autoreset_mode=AutoresetMode(mode), **options)
    for name in outside:
        made = getattr(vector_wrappers, name)(made, *[0, 0.5] * (name == "ClipReward"))
    return made


def three_limits():
    return SyncVectorEnv([cartpole(limit) for limit in (1, 2, 3)])


def one_object():
    env = cartpole()()
    return SyncVectorEnv([lambda: env] * 2)


def sized_otherwise(num_envs=5):
    return cartpole(limit=num_envs)


def needs_a_rank():
    return lambda rank: cartpole()()
