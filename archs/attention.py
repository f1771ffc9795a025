"""Relative multi-head attention over a sliding window (Dai et al., 2019, arXiv 1901.02860)."""

from functools import partial
from typing import Any

import numpy as np
from keras import ops
from pydantic import Field, model_validator

from archs.kernels import join_heads, kept, product, split_heads, take_rows, with_stored_gradient
from archs.layers import Linear, Module, reshape
from archs.recurrent import StackOptions
from archs.symbols import Lookup, lookup_of, stepwise
from archs.timeloop import Tensor
from archs.window import Window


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
        position = self._position_scores(query, window)
        query = stepwise(lambda query: self._biased(query, self.content_bias), query)
        seen = ops.concatenate([memory, ops.transpose(x, (1, 0, 2))], axis=1)
        # Where projecting the memory would cost more, the key's matrix moves onto the query and the value's onto the
        # mean. Acting and training then round a little further apart.
        projects = bool(cache) or (window.length > 1 and window.memory <= 2 * self.heads * window.length)
        if projects:
            keys, values = map(partial(self._extended, x), cache or self.remember(memory, scale), (key, value))
            cache = (keys, values) if cache else ()

        if window.length > 1 and (lookup := self._few_symbols(query, window)):
            content = self._content_by_symbol(lookup, key, memory, x, cache, window)
        elif projects:
            content = self._batched(window.queries(self._by_head(query)), window.keys(keys), transpose_right=True)
        else:
            content = self._content_of_inputs(self._probe(query, key), seen, x)
        weights, total = _softmax_parts(reshape(content, tuple(position.shape)), position)

        if projects:
            read = join_heads(window.whole(_weighted_mean(self._batched(weights, window.keys(values)), total)))
        else:
            mean = _weighted_mean(self._sum_of_inputs(weights, seen, x), ops.squeeze(total, 2))
            read = self._product("bhts,hsd->tbhd", mean, self._head_kernels(value))
        merged = self.matmul(reshape(read, query.shape), self.merge.kernel)
        return merged + self.merge.apply(self.value.apply(shift)), seen, cache

    def _scaled_kernels(self, scale: Tensor) -> tuple[Tensor, ...]:
        """With the scale in the matrices, no gradient has to reach the memory."""
        return tuple(ops.expand_dims(scale, 1) * linear.kernel for linear in (self.key, self.value))

    def _extended(self, x: Tensor, earlier: Tensor, kernel: Tensor) -> Tensor:
        """`earlier` `[B, H, M, D]`, followed by what `kernel` makes of `x`."""
        return ops.concatenate([earlier, self._by_head(stepwise(partial(self.matmul, right=kernel), x))], axis=2)

    def _few_symbols(self, query: Tensor, window: Window) -> Lookup | None:
        """The query's table, if scoring every symbol is less work than scoring every step."""
        lookup = lookup_of(query)
        is_few = lookup is not None and lookup.table.shape[0] <= min(self.head_dim, query.shape[1] * window.blocks)
        return lookup if is_few else None

    def _content_of_inputs(self, probe: Tensor, seen: Tensor, x: Tensor) -> Tensor:
        """Of `seen`, only x needs a gradient."""
        (length, batch, _), frozen = x.shape, ops.stop_gradient
        probe = reshape(self._by_head(probe), (batch, self.heads * length, self.size))
        if length == 1:
            return self._batched(probe, seen, True)
        x = ops.transpose(x, (1, 0, 2))
        return _sharing_gradient(self._batched(probe, frozen(seen), True), self._batched(frozen(probe), x, True))

    def _content_by_symbol(
        self, lookup: Lookup, key: Tensor, memory: Tensor, x: Tensor, cache: tuple[Tensor, ...], window: Window
    ) -> Tensor:
        """Every symbol's query scores the keys, and each step takes its symbol's row."""
        count = lookup.table.shape[0]
        probes = ops.reshape(self._probe(lookup.table, key), (count, self.heads, self.size))
        kernel = ops.reshape(ops.transpose(probes), (self.size, -1))
        scores = self._extended(x, split_heads(self.matmul(memory, kernel), self.heads, (0, 2, 1)), kernel)
        as_acted = scores = ops.swapaxes(window.keys(scores), -1, -2)  # [B, H, blocks, symbols, keys]
        if cache:  # `scores` has the quicker gradient, but rounds ten times further from acting
            queries = ops.transpose(ops.reshape(lookup.table, (count, self.heads, 1, -1)), (1, 2, 0, 3))
            queries = ops.broadcast_to(queries, (*scores.shape[:-1], self.head_dim))
            as_acted = self._batched(queries, window.keys(cache[0]), transpose_right=True)
        first_rows = count * np.arange(np.prod(scores.shape[:3]), dtype="int32").reshape(*scores.shape[:3], 1)
        taken = take_rows(ops.stop_gradient(as_acted), first_rows + _symbol_numbers(lookup, window))
        chosen = ops.transpose(ops.reshape(lookup.chosen, (*x.shape[:2], 1, count)), (1, 2, 0, 3))
        return _sharing_gradient(taken, product(window.queries(ops.repeat(chosen, self.heads, 1)), scores))

    def _sum_of_inputs(self, weights: Tensor, seen: Tensor, x: Tensor) -> Tensor:
        """`[B, H, T, size]`."""
        (length, batch, _), frozen = x.shape, ops.stop_gradient
        weights = reshape(weights, (batch, self.heads * length, seen.shape[1]))
        summed = self._batched(weights, seen if length == 1 else frozen(seen))
        if length > 1:
            of_x = self._batched(frozen(weights[..., -length:]), ops.transpose(x, (1, 0, 2)))
            summed = _sharing_gradient(summed, of_x)
        return reshape(summed, (batch, self.heads, length, self.size))

    def _probe(self, query: Tensor, key: Tensor) -> Tensor:
        """`[T, B, H * size]`: what each head's query asks of an input."""
        kernels = ops.swapaxes(self._head_kernels(key), 1, 2)
        return stepwise(lambda query: ops.cast(self._per_head(query, kernels, self.product_dtype), "float32"), query)

    def _head_kernels(self, kernel: Tensor) -> Tensor:
        return ops.transpose(ops.reshape(kernel, (self.size, self.heads, self.head_dim)), (1, 0, 2))

    def _position_scores(self, query: Tensor, window: Window) -> Tensor:
        """`[B, H, blocks, block, memory + block]`, masked, and less each row's largest, which a softmax ignores.

        Trained scores reach several hundred. There float32 rounds the gaps between them so coarsely that acting and
        training disagree by over 1e-4, so they are float64 until the largest is taken off. Gradients need no such care.
        """
        positions = self.position.apply(ops.convert_to_tensor(_sinusoids(window.memory, self.size)))
        positions = ops.transpose(ops.reshape(positions, (-1, self.heads, self.head_dim)), (1, 2, 0))
        query = stepwise(lambda query: self._biased(query, self.position_bias), query)
        precise = "float64" if self.product_dtype == "float32" else "float32"

        def scores(dtype: str) -> Tensor:
            return self._by_head(stepwise(lambda query: self._per_head(query, positions, dtype), query))

        if lookup := self._few_symbols(query, window):
            table = ops.reshape(self._per_head(lookup.table, positions, precise), (-1, 1, window.memory + 1))
            table = window.by_key(ops.repeat(_less_largest(table), window.block, 1))  # [symbols * H, block, keys]
            places = np.arange(self.heads * window.block, dtype="int32").reshape(self.heads, 1, -1)
            exact = window.masked_by_key(take_rows(table, _symbol_numbers(lookup, window) * places.size + places))
        else:
            exact = window.by_key(window.queries(_less_largest(window.masked_by_offset(scores(precise)))))
        if window.length == 1:
            return exact
        return _sharing_gradient(ops.stop_gradient(exact), window.by_key(window.queries(scores("float32"))))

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


def _symbol_numbers(lookup: Lookup, window: Window) -> Tensor:
    """`[B, 1, blocks, block]`."""
    by_copy = ops.transpose(ops.reshape(lookup.row, (window.length, -1)))
    return ops.reshape(by_copy, (-1, 1, window.blocks, window.block))


def _less_largest(scores: Tensor) -> Tensor:
    return ops.cast(scores - ops.stop_gradient(ops.max(scores, axis=-1, keepdims=True)), "float32")


def _softmax_parts(content: Tensor, position: Tensor) -> tuple[Tensor, Tensor]:
    """The numerators of the softmax of their sum, and each row's denominator. Dividing later divides fewer numbers."""
    top = ops.stop_gradient(ops.max(kept(content + position), axis=-1, keepdims=True))
    weights = kept(ops.exp(with_stored_gradient(position - top + content)))  # the large terms cancel first
    return weights, with_stored_gradient(ops.sum(weights, axis=-1, keepdims=True))


def _weighted_mean(summed: Tensor, total: Tensor) -> Tensor:
    return with_stored_gradient(kept(summed)) * ops.reciprocal(total)


@ops.custom_gradient
def _sharing_gradient(value: Tensor, source: Tensor) -> Any:
    """`value`, whose last columns' gradient also goes to `source`."""
    return ops.copy(value), lambda upstream: (upstream, upstream[..., -source.shape[-1] :])


def _sinusoids(memory_length: int, size: int) -> np.ndarray:
    """The encodings of the distances `memory_length, ..., 1, 0`: sines, then cosines."""
    angles = np.arange(memory_length, -1, -1)[:, None] * 10_000.0 ** (-np.arange(0, size, 2) / size)
    return np.concatenate([np.sin(angles), np.cos(angles)], axis=1)[:, :size].astype("float32")
