"""The proof-of-concept task of Marco Pleines's recurrent-ppo-truncated-bptt."""

import numpy as np
from gymnasium import spaces

from sweeps.envs.arrays import Array, Namespace
from sweeps.envs.task import State, Task, Transition, sign

CELLS_TO_GOAL, FROZEN_STEPS = 5, 2
GOAL_REWARD, MOVE_COST = 1.6, 0.1


class CueCorridor(Task):
    """See which end of a corridor pays, then walk there after the signs go dark."""

    memory_kind = "holding a cue"
    noise_size = 2

    def configure(self) -> None:
        self.observation_space, self.action_space = spaces.Box(-1, 1, (3,), np.float32), spaces.Discrete(2)
        self.score_range = (-2.2, 1.4)  # of a straight walk; with no time limit, wandering can score less
        self.dependency, self.max_steps = 6, None

    def reset(self, xp: Namespace, noise: Array) -> State:
        cell = xp.floor(noise[:, 0] * 5) - 2
        return xp.zeros_like(cell), cell, sign(xp, noise[:, 1] >= 0.5)

    def observe(self, xp: Namespace, state: State) -> Array:
        time, cell, right_goal = state
        shown = right_goal * xp.to_float(time <= FROZEN_STEPS)
        return xp.columns([-shown, cell / CELLS_TO_GOAL, shown])

    def reveal(self, xp: Namespace, state: State) -> Array:
        _, cell, right_goal = state
        return xp.columns([cell / CELLS_TO_GOAL, right_goal])

    def step(self, xp: Namespace, state: State, action: Array, noise: Array) -> Transition:
        time, cell, right_goal = state
        moving = xp.to_float(time >= FROZEN_STEPS)
        direction = 2 * action[:, 0] - 1
        cell = cell + moving * direction
        arrived = abs(cell) >= CELLS_TO_GOAL
        reward = xp.where(arrived, GOAL_REWARD * direction * right_goal, -MOVE_COST * moving)
        return (time + 1, cell, right_goal), reward, arrived, xp.zeros_like(arrived)
