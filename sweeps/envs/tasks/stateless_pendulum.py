"""Gymnasium's Pendulum with its velocity hidden, as in RLlib's StatelessPendulum."""

import numpy as np
from gymnasium import spaces
from pydantic import Field

from archs.options import Settings
from sweeps.envs.arrays import Array, Namespace
from sweeps.envs.task import State, Task, Transition

GRAVITY, SECONDS_PER_STEP, MAX_TORQUE, MAX_SPIN = 10.0, 0.05, 2.0, 8.0


def _cost(angle_from_top: Array, spin: Array, torque: Array) -> Array:
    return angle_from_top * angle_from_top + 0.1 * spin * spin + 0.001 * torque * torque


class StatelessPendulum(Task):
    """Swing a pendulum up with a continuous torque while seeing only its angle."""

    class Options(Settings):
        length: int = Field(200, ge=1, le=10**6, description="The time limit")

    memory_kind = "inferring a hidden state"
    truncates = True
    noise_size = 2

    def configure(self) -> None:
        self.observation_space = spaces.Box(-1, 1, (2,), np.float32)
        self.action_space = spaces.Box(-MAX_TORQUE, MAX_TORQUE, (1,), np.float32)
        self.score_range = (-self.options.length * _cost(np.pi, MAX_SPIN, MAX_TORQUE), 0.0)
        self.dependency, self.max_steps = 1, self.options.length

    def reset(self, xp: Namespace, noise: Array) -> State:
        return xp.zeros_like(noise[:, 0]), np.pi * (2 * noise[:, 0] - 1), 2 * noise[:, 1] - 1

    def observe(self, xp: Namespace, state: State) -> Array:
        return xp.columns([xp.cos(state[1]), xp.sin(state[1])])

    def reveal(self, xp: Namespace, state: State) -> Array:
        _, angle, spin = state
        return xp.columns([xp.cos(angle), xp.sin(angle), spin / MAX_SPIN])

    def step(self, xp: Namespace, state: State, action: Array, noise: Array) -> Transition:
        time, angle, spin = state
        torque = MAX_TORQUE * action[:, 0]
        reward = -_cost(angle, spin, torque)
        spin = xp.clip(spin + (1.5 * GRAVITY * xp.sin(angle) + 3 * torque) * SECONDS_PER_STEP, -MAX_SPIN, MAX_SPIN)
        angle = (angle + spin * SECONDS_PER_STEP + np.pi) % (2 * np.pi) - np.pi
        out_of_time = time + 1 >= self.options.length
        return (time + 1, angle, spin), reward, xp.zeros_like(out_of_time), out_of_time
