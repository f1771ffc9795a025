"""A T-maze."""

import numpy as np
from gymnasium import spaces
from pydantic import Field

from archs.options import Settings
from sweeps.envs.arrays import Array, Namespace
from sweeps.envs.task import State, Task, Transition, sign

FORWARD, LEFT, RIGHT = 0, 1, 2


class TMaze(Task):
    """See a cue, walk down a corridor, then turn the way it said.

    The actions are forward, left and right. A turn in the corridor wastes a step, and the wrong turn at the junction
    earns 0.
    """

    class Options(Settings):
        length: int = Field(10, ge=1, le=10**6, description="Forward moves from the start to the junction")

    memory_kind = "holding a cue"
    delay_key = "length"
    truncates = True

    def configure(self) -> None:
        self.observation_space = spaces.Box(-1, 1, (2,), np.float32)
        self.action_space = spaces.Discrete(3)
        self.score_range = (0.0, 1.0)
        self.dependency = self.options.length
        # A random walker needs three steps a cell, so it usually gets there and exploration is not the test.
        self.max_steps = 4 * (self.options.length + 1)

    def reset(self, xp: Namespace, noise: Array) -> State:
        cue = sign(xp, noise[:, 0] >= 0.5)
        return xp.zeros_like(cue), xp.zeros_like(cue), cue

    def observe(self, xp: Namespace, state: State) -> Array:
        time, position, cue = state
        return xp.columns([cue * xp.to_float(time < 1), xp.to_float(position >= self.options.length)])

    def reveal(self, xp: Namespace, state: State) -> Array:
        _, position, cue = state
        return xp.columns([cue, position / self.options.length, xp.to_float(position >= self.options.length)])

    def step(self, xp: Namespace, state: State, action: Array, noise: Array) -> Transition:
        time, position, cue = state
        move = action[:, 0]
        at_junction = position >= self.options.length
        turned = at_junction & (move != FORWARD)
        reward = xp.to_float(turned & (sign(xp, move == RIGHT) == cue))
        position = position + xp.to_float(~at_junction & (move == FORWARD))
        return (time + 1, position, cue), reward, turned, ~turned & (time + 1 >= self.max_steps)
