"""Delayed matching to sample, from pixels."""

import numpy as np
from gymnasium import spaces
from pydantic import Field

from archs.options import Settings
from sweeps.envs.arrays import Array, Namespace
from sweeps.envs.task import State, Task, Transition, one_hot

COLOURS = 3
_CHANNELS = np.arange(COLOURS, dtype=np.float32)


class VisualMatch(Task):
    """See a coloured square, wait through grey ones, then pick the bar of that colour."""

    class Options(Settings):
        delay: int = Field(3, ge=1, le=10**6, description="Steps between the cue and the choice")
        size: int = Field(12, ge=6, le=256, description="Side of the image, in pixels")
        shuffle: bool = Field(False, description="Rotate the bars at random, so that the choice must be read too")

    memory_kind = "holding a cue"
    delay_key = "delay"
    noise_size = 4

    def configure(self) -> None:
        size = self.options.size
        self.observation_space = spaces.Box(0, 255, (size, size, COLOURS), np.uint8)
        self.action_space = spaces.Discrete(COLOURS)
        self.score_range = (0.0, 1.0)
        self.dependency, self.max_steps = self.options.delay, self.options.delay + 1
        self._side = size // 2
        self._pixels = np.arange(size, dtype=np.float32)
        self._bar_of_column = self._pixels * COLOURS // size

    def reset(self, xp: Namespace, noise: Array) -> State:
        cue = xp.floor(noise[:, 2] * COLOURS)
        rotation = xp.floor(noise[:, 3] * (COLOURS if self.options.shuffle else 1))
        return xp.zeros_like(cue), cue, rotation, self._corner(xp, noise)

    def observe(self, xp: Namespace, state: State) -> Array:
        time, cue, rotation, corner = state
        offset = self._pixels - corner[:, :, None]
        inside = xp.to_float((offset >= 0) & (offset < self._side))  # [B, row or column, pixel]
        colour = xp.where(time[:, None] < 1, 255 * xp.to_float(cue[:, None] == _CHANNELS), np.float32(64))
        square = inside[:, 0, :, None, None] * inside[:, 1, None, :, None] * colour[:, None, None, :]
        bar_colour = (self._bar_of_column + rotation[:, None]) % COLOURS
        bars = 255 * xp.to_float(bar_colour[:, None, :, None] == _CHANNELS)
        return xp.to_bytes(xp.where(time[:, None, None, None] >= self.options.delay, bars, square))

    def reveal(self, xp: Namespace, state: State) -> Array:
        _, cue, rotation, _ = state
        return xp.join([one_hot(xp, cue[:, None], COLOURS), one_hot(xp, rotation[:, None], COLOURS)])

    def step(self, xp: Namespace, state: State, action: Array, noise: Array) -> Transition:
        time, cue, rotation, _ = state
        ended = time >= self.options.delay
        reward = xp.to_float(ended & ((action[:, 0] + rotation) % COLOURS == cue))
        return (time + 1, cue, rotation, self._corner(xp, noise)), reward, ended, xp.zeros_like(ended)

    def _corner(self, xp: Namespace, noise: Array) -> Array:
        return xp.floor(noise[:, :2] * (self.options.size - self._side + 1))
