"""Attention's window as a band of the score matrix, so that its cost grows with T x M and not with T squared."""

import numpy as np
from keras import ops

from archs.backend import Tensor
from archs.cores.attention import MASKED, Window
from archs.cpu.kernels import barrier
from archs.layers import reshape

SHORTEST_BLOCK = 32


class Band(Window):
    """A long sequence is cut into blocks of queries. Each block scores only its own keys and the M before them.

    Scores come in two layouts. *By offset*, `[..., M + 1]`, a row holds its own window, oldest first.
    *By key*, `[B, H, blocks, block, M + block]`, a column is one key of the block.
    """

    def __init__(self, first: Tensor, filled: Tensor) -> None:
        super().__init__(first, filled)
        shortest = min(self.length, max(self.memory_length, SHORTEST_BLOCK))
        self.block = next(size for size in range(shortest, self.length + 1) if self.length % size == 0)
        self.blocks = self.length // self.block

    def queries(self, x: Tensor) -> Tensor:
        """`[B, H, T, D]` to `[B, H, blocks, block, D]`."""
        return reshape(x, (*x.shape[:2], self.blocks, self.block, x.shape[-1]))

    def whole(self, x: Tensor) -> Tensor:
        """The reverse of `queries`."""
        return reshape(x, (*x.shape[:2], self.length, x.shape[-1]))

    def keys(self, x: Tensor) -> Tensor:
        """`[B, H, M + T, D]` to `[B, H, blocks, M + block, D]`."""
        if self.blocks == 1:
            return ops.expand_dims(x, 2)
        before = self.queries(x[:, :, : self.length])[:, :, :, : self.memory_length]
        return ops.concatenate([before, self.queries(x[:, :, self.memory_length :])], axis=3)

    def by_key(self, by_offset: Tensor) -> Tensor:
        """Shift row i of `[..., block, M + 1]` right by i, to line each offset up with its key, and mask the rest."""
        if self.block == 1:
            return by_offset
        leading, width = by_offset.shape[:-2], self.memory_length + self.block
        padded = ops.pad(by_offset, [(0, 0)] * (len(leading) + 1) + [(0, self.block)], constant_values=MASKED)
        flat = reshape(barrier(padded), (*leading, self.block * (width + 1)))[..., : self.block * width]
        return reshape(flat, (*leading, self.block, width))

    def masked_by_offset(self, scores: Tensor) -> Tensor:
        """`[B, H, T, M + 1]`, with the steps of other episodes masked."""
        offsets = np.arange(self.length)[:, None] + np.arange(self.memory_length + 1)
        earlier = self.key_episode[:, None] if self.length == 1 else ops.take(self.key_episode, offsets, axis=1)
        return ops.where((earlier == self.query_episode[..., None])[:, None], scores, MASKED)

    def masked_by_key(self, scores: Tensor) -> Tensor:
        own, keys = self.queries(self.query_episode[:, None, :, None]), self.keys(self.key_episode[:, None, :, None])
        return ops.where(own == ops.swapaxes(keys, -1, -2), scores, MASKED)
