"""Relative multi-head attention over a sliding window (Dai et al., 2019, arXiv 1901.02860)."""

from typing import Any

import numpy as np
from keras import ops
from pydantic import Field, model_validator

from archs.backend import Tensor
from archs.cores.recurrence import StackOptions
from archs.layers import Linear, Module, episode_numbers, reshape

MASKED = -1e9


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
    """What each of T steps may attend to: itself, and the M steps before it as far as they are of its own episode.

    The keys are the M steps of the memory followed by the T steps of the sequence, S = M + T in all.
    """

    def __init__(self, first: Tensor, filled: Tensor) -> None:
        """`first` is `[T, B]`. `filled` is `[B, M]`, and 1 where the memory holds a step of the current episode."""
        self.length, self.memory_length = first.shape[0], filled.shape[1]
        self.query_episode = ops.transpose(episode_numbers(first))  # [B, T]; the memory's episode is number 0
        self.key_episode = ops.concatenate([filled - 1, self.query_episode], axis=1)  # [B, S]

    def distance(self) -> np.ndarray:
        """`[T, S]`: how many steps each key lies before each query."""
        return self.memory_length + np.arange(self.length)[:, None] - np.arange(self.memory_length + self.length)

    def visible(self) -> Tensor:
        """`[B, T, S]`."""
        is_near = (self.distance() >= 0) & (self.distance() <= self.memory_length)
        return ops.logical_and(self.query_episode[:, :, None] == self.key_episode[:, None, :], is_near)

    def next_filled(self) -> Tensor:
        return ops.cast(self.key_episode[:, self.length :] == self.query_episode[:, -1:], "float32")


class RelativeAttention(Module):
    """For query t and key s, with Phi the sinusoidal encoding of their distance, each head computes

    score = ((W_q x_t + u) . W_k x_s + (W_q x_t + v) . W_r Phi_(t-s)) / sqrt(head_dim)
    read_t = sum over s of softmax_s(score) W_v x_s

    and one linear layer merges the heads' reads.
    """

    def __init__(self, options: HeadOptions) -> None:
        super().__init__()
        self.size, self.heads, self.head_dim = options.size, options.num_heads, options.head_width
        width = self.heads * self.head_dim
        self.query, self.key, self.value, self.position = (Linear(self.size, width, bias=False) for _ in range(4))
        self.content_bias = self.add_weight((self.heads, self.head_dim), "zeros", name="content_bias")  # u
        self.position_bias = self.add_weight((self.heads, self.head_dim), "zeros", name="position_bias")  # v
        self.merge = Linear(width, self.size)
        self.built = True

    def apply(self, x: Tensor, window: Window) -> Tensor:
        """`x` is `[S, B, size]`: the memory, then the sequence. Returns the sequence's reads, `[T, B, size]`."""
        query = self._by_head(self.query.apply(x[window.memory_length :]))
        key, value = self._by_head(self.key.apply(x)), self._by_head(self.value.apply(x))
        position = self._by_head(self.position.apply(sinusoids(window.memory_length, self.size)))

        content_score = self.einsum("tbhd,sbhd->bhts", query + self.content_bias, key)
        position_score = by_key(self.einsum("tbhd,mhd->bhtm", query + self.position_bias, position))
        score = (content_score + position_score) / self.head_dim**0.5
        weights = ops.softmax(ops.where(window.visible()[:, None], score, MASKED))

        read = self.einsum("bhts,sbhd->tbhd", weights, value)
        return self.merge.apply(reshape(read, (*read.shape[:2], self.heads * self.head_dim)))

    def _by_head(self, x: Tensor) -> Tensor:
        return reshape(x, (*x.shape[:-1], self.heads, self.head_dim))


def by_key(by_distance: Tensor) -> Tensor:
    """The shift of the paper's appendix B, from `[..., T, M + 1]` to `[..., T, S]`.

    Query t's score for distance m belongs to key M + t - m. Rows that are padded to S + 1 and read back as S long each
    start one place further right than the row above.
    """
    *leading, length, distances = by_distance.shape
    keys = distances - 1 + length
    padded = ops.pad(ops.flip(by_distance, -1), [(0, 0)] * (len(leading) + 1) + [(0, length)])
    in_a_line = reshape(padded, (*leading, length * (keys + 1)))
    return reshape(in_a_line[..., : length * keys], (*leading, length, keys))


def sinusoids(longest: int, size: int) -> Tensor:
    """`[longest + 1, size]`: the encodings of the distances from 0 up, as sines and then cosines."""
    angles = np.arange(longest + 1)[:, None] * 10_000.0 ** (-np.arange(0, size, 2) / size)
    return ops.convert_to_tensor(np.concatenate([np.sin(angles), np.cos(angles)], axis=1)[:, :size], "float32")
