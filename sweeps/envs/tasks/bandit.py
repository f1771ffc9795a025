"""The Bernoulli bandit of Duan et al. (2016, arXiv 1611.02779)."""

import numpy as np
from gymnasium import spaces
from pydantic import Field

from archs.options import Settings
from sweeps.envs.arrays import Array, Namespace
from sweeps.envs.task import State, Task, Transition, one_hot


class Bandit(Task):
    """Find the best of some new slot machines, seeing only the last pull and what it paid."""

    class Options(Settings):
        arms: int = Field(5, ge=2, le=1000, description="Arms, each with a new chance of paying in every episode")
        pulls: int = Field(10, ge=1, le=10**6, description="Steps in an episode")

    memory_kind = "inferring a hidden state"

    def configure(self) -> None:
        arms, pulls = self.options.arms, self.options.pulls
        self.observation_space, self.action_space = spaces.Box(0, 1, (arms + 1,), np.float32), spaces.Discrete(arms)
        self.score_range = (0.0, float(pulls))
        self.max_steps, self.noise_size = pulls, arms

    def reset(self, xp: Namespace, noise: Array) -> State:
        nothing = xp.zeros_like(noise)
        return nothing[:, 0], noise, xp.join([nothing, nothing[:, :1]])

    def observe(self, xp: Namespace, state: State) -> Array:
        return state[2]

    def reveal(self, xp: Namespace, state: State) -> Array:
        return state[1]

    def step(self, xp: Namespace, state: State, action: Array, noise: Array) -> Transition:
        time, chances, _ = state
        pulled = one_hot(xp, action, self.options.arms)
        reward = xp.to_float(noise[:, 0] < xp.row_sum(chances * pulled))
        ended = time + 1 >= self.options.pulls
        return (time + 1, chances, xp.join([pulled, reward[:, None]])), reward, ended, xp.zeros_like(ended)
