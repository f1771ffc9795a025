"""Gymnasium's CartPole with its velocities hidden, as in RLlib's StatelessCartPole."""

import numpy as np
from gymnasium import spaces
from pydantic import Field

from archs.options import Settings
from sweeps.envs.arrays import Array, Namespace
from sweeps.envs.task import State, Task, Transition, sign

GRAVITY, FORCE, SECONDS_PER_STEP = 9.8, 10.0, 0.02
POLE_MASS, TOTAL_MASS, HALF_POLE = 0.1, 1.1, 0.5
MAX_POSITION, MAX_ANGLE = 2.4, float(np.radians(12))


class StatelessCartPole(Task):
    """Balance a pole while seeing only the cart's position and the pole's angle."""

    class Options(Settings):
        length: int = Field(200, ge=1, le=10**6, description="The time limit")
        zero_velocities: bool = Field(False, description="Observe four values, the velocities as 0, instead of two")

    memory_kind = "inferring a hidden state"
    truncates = True
    noise_size = 4

    def configure(self) -> None:
        edges = [MAX_POSITION, 1, MAX_ANGLE, 1] if self.options.zero_velocities else [MAX_POSITION, MAX_ANGLE]
        high = 2 * np.array(edges, np.float32)
        self.observation_space, self.action_space = spaces.Box(-high, high), spaces.Discrete(2)
        self.score_range = (0.0, float(self.options.length))
        self.dependency, self.max_steps = 1, self.options.length

    def reset(self, xp: Namespace, noise: Array) -> State:
        return xp.zeros_like(noise[:, 0]), 0.1 * noise - 0.05

    def observe(self, xp: Namespace, state: State) -> Array:
        return state[1] * np.array([1, 0, 1, 0], np.float32) if self.options.zero_velocities else state[1][:, ::2]

    def reveal(self, xp: Namespace, state: State) -> Array:
        return state[1]

    def step(self, xp: Namespace, state: State, action: Array, noise: Array) -> Transition:
        time, body = state
        speed, angle, spin = body[:, 1], body[:, 2], body[:, 3]
        sin, cos = xp.sin(angle), xp.cos(angle)
        push = (sign(xp, action[:, 0] == 1, FORCE) + POLE_MASS * HALF_POLE * spin * spin * sin) / TOTAL_MASS
        spin_rate = (GRAVITY * sin - cos * push) / (HALF_POLE * (4 / 3 - POLE_MASS / TOTAL_MASS * cos * cos))
        speed_rate = push - POLE_MASS * HALF_POLE / TOTAL_MASS * spin_rate * cos
        body = body + SECONDS_PER_STEP * xp.columns([speed, speed_rate, spin, spin_rate])
        fell = (abs(body[:, 0]) > MAX_POSITION) | (abs(body[:, 2]) > MAX_ANGLE)
        return (time + 1, body), xp.zeros_like(time) + 1, fell, ~fell & (time + 1 >= self.options.length)
