"""The T-mazes of Ni et al. (2023, arXiv 2307.03864), which leave no step to spare."""

from typing import ClassVar

import numpy as np
from gymnasium import spaces
from pydantic import Field

from analysis.cells import MemoryKind
from archs.options import Settings
from sweeps.envs.arrays import Array, Namespace
from sweeps.envs.task import State, Task, Transition, sign

RIGHT, UP, LEFT, DOWN = range(4)


class PassiveTMaze(Task):
    """See a cue at the start, walk a corridor without pausing, then turn the way it said.

    An episode has `length` + 1 steps. The actions are right, up, left and down, and ending in the cue's arm earns 1.
    """

    class Options(Settings):
        length: int = Field(10, ge=1, le=10**6, description="Moves from the start to the junction")

    memory_kind: ClassVar[MemoryKind] = "holding a cue"
    delay_key = "length"
    start: ClassVar[int] = 0  # the agent's first cell; the cue is in cell 0

    def configure(self) -> None:
        self._junction = self.options.length + self.start
        self.observation_space, self.action_space = spaces.Box(-1, 1, (2,), np.float32), spaces.Discrete(4)
        self.score_range = (-self._junction / self.options.length, 1.0)
        self.dependency, self.max_steps = self._junction, self._junction + self.start + 1

    def reset(self, xp: Namespace, noise: Array) -> State:
        goal = sign(xp, noise[:, 0] >= 0.5)
        zero = xp.zeros_like(goal)
        return zero, zero + self.start, zero, goal, zero

    def observe(self, xp: Namespace, state: State) -> Array:
        _, cell, height, goal, has_seen = state
        return xp.columns([xp.to_float(cell >= self._junction), height + goal * xp.to_float(cell < 1) * (1 - has_seen)])

    def reveal(self, xp: Namespace, state: State) -> Array:
        _, cell, height, goal, _ = state
        return xp.columns([xp.to_float(cell >= self._junction), height, goal])

    def step(self, xp: Namespace, state: State, action: Array, noise: Array) -> Transition:
        time, cell, height, goal, has_seen = state
        move, has_seen = action[:, 0], xp.maximum(has_seen, xp.to_float(cell < 1))
        along, across = (xp.to_float(move == a) - xp.to_float(move == b) for a, b in ((RIGHT, LEFT), (UP, DOWN)))
        cell, height = (
            xp.clip(cell + along * xp.to_float(height == 0), 0, self._junction),
            xp.clip(height + across * xp.to_float(cell >= self._junction), -1, 1),
        )
        ended = time + 1 >= self.max_steps
        lateness = xp.to_float(cell < time + 1 - self.start) / self.options.length
        reward = xp.where(ended, xp.to_float(height == goal), -lateness)
        return (time + 1, cell, height, goal, has_seen), reward, ended, xp.zeros_like(ended)


class ActiveTMaze(PassiveTMaze):
    """First step back to see the cue, which pays only when the corridor has been walked."""

    memory_kind = "assigning credit"
    start = 1
