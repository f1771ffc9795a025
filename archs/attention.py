"""Relative multi-head attention over a sliding window (Dai et al., 2019, arXiv 1901.02860)."""

from functools import partial
from typing import Any

import numpy as np
from keras import ops
from pydantic import Field, model_validator

from archs.kernels import join_heads, product, split_heads
from archs.layers import Linear, Module, episode_numbers, reshape
from archs.recurrent import StackOptions
from archs.symbols import stepwise
from archs.timeloop import Tensor

SHORTEST_BLOCK = 32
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
        by_offset = np.arange(self.length)[:, None] + np.arange(self.memory + 1)
        earlier = episodes[:, None] if self.length == 1 else ops.take(episodes, by_offset, axis=1)
        self.visible = ops.expand_dims(earlier == ops.expand_dims(episode, -1), 1)  # [B, 1, T, memory + 1]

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
        leading, width = by_offset.shape[:-2], self.memory + self.block
        padded = ops.pad(by_offset, [(0, 0)] * (len(leading) + 1) + [(0, self.block)], constant_values=HIDDEN)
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

    def remember(self, memory: Tensor, scale: Tensor) -> tuple[Tensor, ...]:
        """The keys and values of `[B, M, size]`, each `[B, H, M, head_dim]`."""
        projected = (self.matmul(memory, kernel) for kernel in self._scaled_kernels(scale))
        return tuple(split_heads(x, self.heads, (0, 2, 1)) for x in projected)

    def attend(
        self, x: Tensor, memory: Tensor, cache: tuple[Tensor, ...], window: Window, scale: Tensor, shift: Tensor
    ) -> tuple[Tensor, Tensor, tuple[Tensor, ...]]:
        """Attend over the inputs `memory` `[B, memory_length, size]` and `x` `[T, B, size]`, scaled and shifted.

        `cache` is empty, or what `remember` gives. Returns what was read, and the memory and cache extended by `x`.
        The shift adds the same to every key, which a softmax ignores, and to every value.
        """
        query = self.query.apply(stepwise(lambda x: x * scale + shift, x))
        key, value = self._scaled_kernels(scale)
        by_offset = self._position_scores(query, window)
        query = stepwise(lambda query: self._biased(query, self.content_bias), query)
        seen = ops.concatenate([memory, ops.transpose(x, (1, 0, 2))], axis=1)
        if not cache and window.length == 1:
            read = self._read_once(query, by_offset, seen, key, value)
        elif not cache and window.memory > 2 * self.heads * window.length:
            read = self._read_long_memory(query, window.by_key(by_offset), seen, x, key, value)
        else:
            keys, values = (
                ops.concatenate([old, self._by_head(stepwise(partial(self.matmul, right=kernel), x))], axis=2)
                for old, kernel in zip(cache or self.remember(memory, scale), (key, value), strict=True)
            )
            cache = (keys, values) if cache else ()
            content = self._batched(window.queries(self._by_head(query)), window.keys(keys), transpose_right=True)
            weights = ops.softmax(content + window.by_key(window.queries(by_offset)))
            read = join_heads(window.whole(self._batched(weights, window.keys(values))))
        return self.merge.apply(reshape(read, query.shape) + self.value.apply(shift)), seen, cache

    def _scaled_kernels(self, scale: Tensor) -> tuple[Tensor, ...]:
        """With the scale in the matrices, no gradient has to reach the memory."""
        return tuple(ops.expand_dims(scale, 1) * linear.kernel for linear in (self.key, self.value))

    def _read_once(self, query: Tensor, by_offset: Tensor, seen: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """A single step makes no key or value: the key's matrix moves onto the query, and the value's onto the mean.

        That costs one step's projections, as a cache of keys and values would, and moves a third of the data.
        But acting and training then round a little further apart.
        """
        probe = reshape(self._probe(query, key), (seen.shape[0], self.heads, self.size))
        weights = ops.softmax(self._product("bhs,bks->bhk", probe, seen) + ops.squeeze(by_offset, 2))
        return self._product("bhs,hsd->bhd", self._product("bhk,bks->bhs", weights, seen), self._head_kernels(value))

    def _read_long_memory(
        self, query: Tensor, by_key: Tensor, seen: Tensor, x: Tensor, key: Tensor, value: Tensor
    ) -> Tensor:
        """The same for a sequence, where projecting its memory would cost more. Of `seen`, only x needs a gradient."""
        (length, batch, _), frozen = x.shape, ops.stop_gradient
        seen, x = frozen(seen), ops.transpose(x, (1, 0, 2))
        probe = reshape(self._by_head(self._probe(query, key)), (batch, self.heads * length, self.size))
        content = _sharing_gradient(self._batched(probe, seen, True), self._batched(frozen(probe), x, True))
        weights = ops.softmax(content + reshape(by_key, tuple(content.shape)))
        mean = _sharing_gradient(self._batched(weights, seen), self._batched(frozen(weights[..., -length:]), x))
        mean = reshape(mean, (batch, self.heads, length, self.size))
        return self._product("bhts,hsd->tbhd", mean, self._head_kernels(value))

    def _probe(self, query: Tensor, key: Tensor) -> Tensor:
        """`[T, B, H * size]`: what each head's query asks of an input."""
        kernels = ops.swapaxes(self._head_kernels(key), 1, 2)
        return stepwise(lambda query: ops.cast(self._per_head(query, kernels, self.product_dtype), "float32"), query)

    def _head_kernels(self, kernel: Tensor) -> Tensor:
        return ops.transpose(ops.reshape(kernel, (self.size, self.heads, self.head_dim)), (1, 0, 2))

    def _position_scores(self, query: Tensor, window: Window) -> Tensor:
        """`[B, H, T, memory + 1]`, less each row's largest, which a softmax ignores.

        Trained scores reach several hundred. There float32 rounds the gaps between them so coarsely that acting and
        training disagree by over 1e-4, so they are float64 until the largest is taken off. Gradients need no such care.
        """
        positions = self.position.apply(ops.convert_to_tensor(_sinusoids(window.memory, self.size)))
        positions = ops.transpose(ops.reshape(positions, (-1, self.heads, self.head_dim)), (1, 2, 0))
        query = stepwise(lambda query: self._biased(query, self.position_bias), query)

        def scores(dtype: str) -> Tensor:
            return self._by_head(stepwise(lambda query: self._per_head(query, positions, dtype), query))

        exact = ops.where(window.visible, scores("float64" if self.product_dtype == "float32" else "float32"), HIDDEN)
        exact = ops.cast(exact - ops.stop_gradient(ops.max(exact, axis=-1, keepdims=True)), "float32")
        return exact if window.length == 1 else _sharing_gradient(ops.stop_gradient(exact), scores("float32"))

    def _biased(self, query: Tensor, bias: Tensor) -> Tensor:
        return (query + ops.reshape(bias, (-1,))) * self.head_dim**-0.5

    def _by_head(self, x: Tensor) -> Tensor:
        """`[T, B, H * D]` to `[B, H, T, D]`."""
        return split_heads(x, self.heads, (1, 2, 0))

    def _per_head(self, x: Tensor, kernels: Tensor, dtype: str) -> Tensor:
        """`[..., H * D]` by `[H, D, N]`, to `[..., H * N]`."""
        by_head = ops.cast(ops.reshape(x, (-1, self.heads, self.head_dim)), dtype)
        projected = ops.einsum("rhd,hdn->rhn", by_head, ops.cast(kernels, dtype))
        return reshape(projected, (*x.shape[:-1], self.heads * kernels.shape[-1]))

    def _batched(self, left: Tensor, right: Tensor, transpose_right: bool = False) -> Tensor:
        left, right = ops.cast(left, self.product_dtype), ops.cast(right, self.product_dtype)
        return ops.cast(product(left, right, transpose_right), "float32")

    def _product(self, equation: str, left: Tensor, right: Tensor) -> Tensor:
        left, right = ops.cast(left, self.product_dtype), ops.cast(right, self.product_dtype)
        return ops.cast(ops.einsum(equation, left, right), "float32")


@ops.custom_gradient
def _sharing_gradient(value: Tensor, source: Tensor) -> Any:
    """`value`, whose last columns' gradient also goes to `source`."""
    return ops.copy(value), lambda upstream: (upstream, upstream[..., -source.shape[-1] :])


def _sinusoids(memory_length: int, size: int) -> np.ndarray:
    """The encodings of the distances `memory_length, ..., 1, 0`: sines, then cosines."""
    angles = np.arange(memory_length, -1, -1)[:, None] * 10_000.0 ** (-np.arange(0, size, 2) / size)
    return np.concatenate([np.sin(angles), np.cos(angles)], axis=1)[:, :size].astype("float32")
