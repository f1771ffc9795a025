"""The T-maze of Bakker (2001), as in POBAX."""

import numpy as np
from gymnasium import spaces
from pydantic import Field

from archs.options import Settings
from sweeps.envs.arrays import Array, Namespace
from sweeps.envs.task import State, Task, Transition

NORTH, SOUTH, EAST, WEST = range(4)
RIGHT_TURN, WRONG_TURN = 4.0, -0.1


class BakkerTMaze(Task):
    """See a bit at the start of a hallway, then turn by it at the end, with no time limit.

    The bit shows whenever the agent is at the start. North or south at the junction earns 4 or -0.1.
    """

    class Options(Settings):
        length: int = Field(10, ge=1, le=10**6, description="Cells of the hallway, between the start and the junction")

    memory_kind = "holding a cue"
    delay_key = "length"

    def configure(self) -> None:
        self.observation_space, self.action_space = spaces.Box(0, 1, (4,), np.float32), spaces.Discrete(4)
        self.score_range = (WRONG_TURN, RIGHT_TURN)
        self.dependency = self._junction = self.options.length + 1

    def reset(self, xp: Namespace, noise: Array) -> State:
        goal = xp.to_float(noise[:, 0] >= 0.5)
        return xp.zeros_like(goal), goal

    def observe(self, xp: Namespace, state: State) -> Array:
        cell, goal = state
        return self.reveal(xp, (cell, goal * xp.to_float(cell < 1)))

    def reveal(self, xp: Namespace, state: State) -> Array:
        cell, goal = state
        at_junction = xp.to_float(cell >= self._junction)
        return xp.columns([goal, 1 - at_junction, at_junction, xp.zeros_like(goal)])

    def step(self, xp: Namespace, state: State, action: Array, noise: Array) -> Transition:
        cell, goal = state
        move = action[:, 0]
        turned = (cell >= self._junction) & (move <= SOUTH)
        reward = xp.to_float(turned) * (WRONG_TURN + (RIGHT_TURN - WRONG_TURN) * xp.to_float(move == goal))
        cell = xp.clip(cell + xp.to_float(move == EAST) - xp.to_float(move == WEST), 0, self._junction)
        return (cell, goal), reward, turned, xp.zeros_like(turned)
