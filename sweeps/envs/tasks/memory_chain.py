"""bsuite's memory chain (Osband et al., 2020)."""

import numpy as np
from gymnasium import spaces
from pydantic import Field

from archs.options import Settings
from sweeps.envs.arrays import Array, Namespace
from sweeps.envs.task import State, Task, Transition, one_hot, sign


class MemoryChain(Task):
    """See some bits, wait, then give the one that is asked for.

    An episode has `length` + 1 steps, and the last action earns 1 or -1.
    """

    class Options(Settings):
        length: int = Field(5, ge=1, le=10**6, description="bsuite's memory length; an episode has one step more")
        bits: int = Field(1, ge=1, le=10**6, description="Bits to remember")

    memory_kind = "holding a cue"
    delay_key = "length"

    def configure(self) -> None:
        bits = self.options.bits
        self.observation_space = spaces.Box(-1, max(1, bits - 1), (bits + 2,), np.float32)
        self.action_space = spaces.Discrete(2)
        self.score_range = (-1.0, 1.0)
        self.dependency, self.max_steps = self.options.length - 1, self.options.length + 1
        self.noise_size = bits + 1

    def reset(self, xp: Namespace, noise: Array) -> State:
        query = xp.floor(noise[:, :1] * self.options.bits)
        return xp.zeros_like(query), query, sign(xp, noise[:, 1:] >= 0.5)

    def observe(self, xp: Namespace, state: State) -> Array:
        time, query, context = state
        length = self.options.length
        clock = xp.clip(time - 1, 0, length)  # bsuite observes before its clock ticks, so the bits show twice
        return xp.join([1 - clock / length, query * xp.to_float(clock == length - 1), context * xp.to_float(clock < 1)])

    def reveal(self, xp: Namespace, state: State) -> Array:
        time, query, context = state
        return xp.join([time / self.options.length, context * one_hot(xp, query, self.options.bits)])

    def step(self, xp: Namespace, state: State, action: Array, noise: Array) -> Transition:
        time, query, context = state
        asked = xp.row_sum(context * one_hot(xp, query, self.options.bits))
        ended = time[:, 0] >= self.options.length
        reward = xp.to_float(ended) * asked * (2 * action[:, 0] - 1)
        return (time + 1, query, context), reward, ended, xp.zeros_like(ended)
