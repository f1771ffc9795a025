"""A twin of the discrete form of RLlib's RepeatAfterMeEnv."""

import numpy as np
from gymnasium import spaces
from pydantic import Field

from sweeps.envs.arrays import Array, Namespace
from sweeps.envs.task import DelayOptions, State, Task, Transition, sign


class RepeatAfterMe(Task):
    """Repeat the bit seen `delay` steps ago."""

    class Options(DelayOptions):
        delay: int = Field(1, ge=0, description="Steps between seeing a bit and repeating it")
        length: int = Field(100, ge=1, le=10**6, description="Steps in an episode")

    memory_kind = "recalling in order"
    delay_key = "delay"

    def configure(self) -> None:
        self.observation_space, self.action_space = spaces.Discrete(2), spaces.Discrete(2)
        self.score_range = (-float(self.options.length), float(self.options.length))
        self.dependency, self.max_steps = self.options.delay, self.options.length
        self._is_newest = np.eye(1, self.options.delay + 1, self.options.delay, np.float32)

    def reset(self, xp: Namespace, noise: Array) -> State:
        return xp.zeros_like(noise[:, 0]), xp.to_float(noise >= 0.5) * self._is_newest

    def observe(self, xp: Namespace, state: State) -> Array:
        return state[1][:, -1]

    def reveal(self, xp: Namespace, state: State) -> Array:
        return 2 * state[1] - 1

    def step(self, xp: Namespace, state: State, action: Array, noise: Array) -> Transition:
        time, seen = state
        reward = sign(xp, action[:, 0] == seen[:, 0])
        ended = time + 1 >= self.options.length
        return (time + 1, xp.join([seen[:, 1:], xp.to_float(noise >= 0.5)])), reward, ended, xp.zeros_like(ended)
