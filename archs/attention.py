"""Relative multi-head attention over a sliding window (Dai et al., 2019, arXiv 1901.02860)."""

from typing import Any

import numpy as np
from keras import ops
from pydantic import Field, model_validator

from archs.layers import Linear, Module, episode_numbers, reshape
from archs.recurrent import StackOptions
from archs.timeloop import Tensor

SHORTEST_BLOCK = 16
HIDDEN = -1e9


class HeadOptions(StackOptions):
    num_heads: int = Field(2, ge=1, le=256, description="Attention heads")
    head_dim: int | None = Field(None, ge=1, le=4096, description="Width of a head; `size / num_heads` by default")
    ff_size: int | None = Field(None, ge=1, le=32768, description="Width of the feed-forward block; `size` by default")

    @property
    def head_width(self) -> int:
        return self.head_dim or self.size // self.num_heads

    @model_validator(mode="after")
    def _heads_fit(self) -> Any:
        if self.head_dim is None and self.size % self.num_heads:
            raise ValueError(f"num_heads {self.num_heads} must divide size {self.size}, or else set head_dim")
        return self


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
        episode = ops.transpose(episode_numbers(first))
        episodes = ops.concatenate([filled - 1, episode], axis=1)
        self.next_filled = ops.cast(episodes[:, self.length :] == episode[:, -1:], "float32")
        of_query, of_key = self.queries(episode[:, None, :, None]), self.keys(episodes[:, None, :, None])
        distance = np.arange(self.block)[:, None] + self.memory - np.arange(self.memory + self.block)
        self.visible = ops.logical_and(
            of_query == ops.swapaxes(of_key, -1, -2), (distance >= 0) & (distance <= self.memory)
        )

    def queries(self, x: Tensor) -> Tensor:
        """`[B, H, T, D]` to `[B, H, blocks, block, D]`."""
        return reshape(x, (*x.shape[:2], self.blocks, self.block, x.shape[-1]))

    def keys(self, x: Tensor) -> Tensor:
        """`[B, H, memory + T, D]` to `[B, H, blocks, memory + block, D]`."""
        if self.blocks == 1:
            return ops.expand_dims(x, 2)
        before = self.queries(x[:, :, : self.length])[:, :, :, : self.memory]
        return ops.concatenate([before, self.queries(x[:, :, self.memory :])], axis=3)

    def by_key(self, by_offset: Tensor) -> Tensor:
        """Shift row i of `[..., block, memory + 1]` right by i, which lines each offset up with its key."""
        leading, width = by_offset.shape[:-2], self.memory + self.block
        padded = ops.pad(by_offset, [(0, 0)] * (len(leading) + 1) + [(0, self.block)])
        flat = reshape(padded, (*leading, self.block * (width + 1)))[..., : self.block * width]
        return reshape(flat, (*leading, self.block, width))


class RelativeAttention(Module):
    def __init__(self, options: HeadOptions) -> None:
        super().__init__()
        self.size, self.heads, self.head_dim = options.size, options.num_heads, options.head_width
        width = self.heads * self.head_dim
        self.query, self.key, self.value, self.position = (Linear(self.size, width, bias=False) for _ in range(4))
        self.content_bias = self.add_weight((self.heads, 1, self.head_dim), "zeros", name="content_bias")
        self.position_bias = self.add_weight((self.heads, 1, self.head_dim), "zeros", name="position_bias")
        self.merge = Linear(width, self.size)
        self.built = True

    def keys_and_values(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """`[B, T, size]` to two of `[B, H, T, head_dim]`."""
        return self._split_heads(self.key.apply(x)), self._split_heads(self.value.apply(x))

    def attend(self, x: Tensor, keys: Tensor, values: Tensor, window: Window) -> Tensor:
        """`x` is `[B, T, size]`; the keys and values are the memory's, then those of `x`."""
        query = self._split_heads(self.query.apply(x))
        sinusoids = ops.convert_to_tensor(_sinusoids(window.memory, self.size)[None])
        positions = self._split_heads(self.position.apply(sinusoids))[0]
        content = self._product("bhnqd,bhnkd->bhnqk", window.queries(query + self.content_bias), window.keys(keys))
        # Trained position scores reach several hundred. There float32 rounds the gaps between them so coarsely that
        # acting and training disagree by over 1e-4, so they stay float64 until the row's largest is taken off.
        wide = "float64" if self.product_dtype == "float32" else "float32"
        by_offset = ops.matmul(
            ops.cast(query + self.position_bias, wide), ops.cast(ops.swapaxes(positions, 1, 2), wide)
        )
        scores = ops.where(window.visible, ops.cast(content, wide) + window.by_key(window.queries(by_offset)), HIDDEN)
        scores = ops.cast(scores - ops.stop_gradient(ops.max(scores, axis=-1, keepdims=True)), "float32")
        weights = ops.softmax(scores * self.head_dim**-0.5)
        read = reshape(self._product("bhnqk,bhnkd->bhnqd", weights, window.keys(values)), query.shape)
        return self.merge.apply(reshape(ops.transpose(read, (0, 2, 1, 3)), (*x.shape[:2], self.heads * self.head_dim)))

    def _split_heads(self, x: Tensor) -> Tensor:
        return ops.transpose(reshape(x, (*x.shape[:2], self.heads, self.head_dim)), (0, 2, 1, 3))

    def _product(self, equation: str, left: Tensor, right: Tensor) -> Tensor:
        left, right = ops.cast(left, self.product_dtype), ops.cast(right, self.product_dtype)
        return ops.cast(ops.einsum(equation, left, right), "float32")


def _sinusoids(memory_length: int, size: int) -> np.ndarray:
    """The encodings of the distances `memory_length, ..., 1, 0`: sines, then cosines."""
    angles = np.arange(memory_length, -1, -1)[:, None] * 10_000.0 ** (-np.arange(0, size, 2) / size)
    return np.concatenate([np.sin(angles), np.cos(angles)], axis=1)[:, :size].astype("float32")
