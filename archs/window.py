"""The band of keys that attention may see, and the layouts that keep its cost within that band."""

import numpy as np
from keras import ops

from archs.kernels import kept
from archs.layers import episode_numbers, reshape
from archs.timeloop import Tensor

SHORTEST_BLOCK = 32
HIDDEN = -1e9


class Window:
    """Which keys each step may see: itself and the last `memory_length` steps of its own episode.

    A long sequence is cut into blocks that each see only their own keys and the `memory_length` before them,
    so the cost grows with T x `memory_length` and not with T squared.
    """

    def __init__(self, first: Tensor, filled: Tensor) -> None:
        """`filled` is `[B, memory_length]`, and 1 where the memory holds a step of the current episode."""
        self.length, self.memory = first.shape[0], filled.shape[1]
        shortest = min(self.length, max(self.memory, SHORTEST_BLOCK))
        self.block = next(size for size in range(shortest, self.length + 1) if self.length % size == 0)
        self.blocks = self.length // self.block
        self._own = ops.transpose(episode_numbers(first))
        self._episodes = ops.concatenate([filled - 1, self._own], axis=1)
        self.next_filled = ops.cast(self._episodes[:, self.length :] == self._own[:, -1:], "float32")

    def masked_by_offset(self, scores: Tensor) -> Tensor:
        """`[B, H, T, memory + 1]`, with the steps of other episodes hidden."""
        by_offset = np.arange(self.length)[:, None] + np.arange(self.memory + 1)
        earlier = self._episodes[:, None] if self.length == 1 else ops.take(self._episodes, by_offset, axis=1)
        return ops.where(ops.expand_dims(earlier == ops.expand_dims(self._own, -1), 1), scores, HIDDEN)

    def masked_by_key(self, scores: Tensor) -> Tensor:
        """The same for `[B, H, blocks, block, memory + block]`."""
        own, keys = self.queries(self._own[:, None, :, None]), self.keys(self._episodes[:, None, :, None])
        return ops.where(own == ops.swapaxes(keys, -1, -2), scores, HIDDEN)

    def queries(self, x: Tensor) -> Tensor:
        """`[B, H, T, D]` to `[B, H, blocks, block, D]`."""
        return reshape(x, (*x.shape[:2], self.blocks, self.block, x.shape[-1]))

    def whole(self, x: Tensor) -> Tensor:
        """The reverse of `queries`."""
        return reshape(x, (*x.shape[:2], self.length, x.shape[-1]))

    def keys(self, x: Tensor) -> Tensor:
        """`[B, H, memory + T, D]` to `[B, H, blocks, memory + block, D]`."""
        if self.blocks == 1:
            return ops.expand_dims(x, 2)
        before = self.queries(x[:, :, : self.length])[:, :, :, : self.memory]
        return ops.concatenate([before, self.queries(x[:, :, self.memory :])], axis=3)

    def by_key(self, by_offset: Tensor) -> Tensor:
        """Shift row i of `[..., block, memory + 1]` right by i, which lines each offset up with its key.

        The keys outside a row's window get `HIDDEN`.
        """
        if self.block == 1:
            return by_offset
        leading, width = by_offset.shape[:-2], self.memory + self.block
        padded = ops.pad(by_offset, [(0, 0)] * (len(leading) + 1) + [(0, self.block)], constant_values=HIDDEN)
        flat = reshape(kept(padded), (*leading, self.block * (width + 1)))[..., : self.block * width]
        return reshape(flat, (*leading, self.block, width))
