"""`RelativeAttention` within a band, with the batch first, and with its products in the cheapest order.

Its inputs are `x * scale + shift`, where these two are a LayerNorm's. Applying them to the weights or the results,
and not to the inputs, spares the memory a gradient. The shift adds the same to every key, which a softmax ignores.
"""

from functools import partial

import numpy as np
from keras import ops

from archs import backend
from archs.backend import Tensor
from archs.cores.attention import RelativeAttention, sinusoids
from archs.cpu import kernels
from archs.cpu.band import Band
from archs.cpu.kernels import barrier, gradient_barrier, sharing_gradient, split_heads, take_rows
from archs.cpu.symbols import Lookup, Steps, dense, stepwise


class BandedAttention(RelativeAttention):
    def attend(self, x: Steps, memory: Tensor, band: Band, scale: Tensor, shift: Tensor) -> tuple[Tensor, Tensor]:
        """`x` is `[T, B, size]` and `memory` `[B, M, size]`. Returns what was read, and the next memory."""
        query = stepwise(lambda x: self._project(x * scale + shift, self.query.kernel), x)
        position_score = self._position_score(self._biased(query, self.position_bias), band)
        query = self._biased(query, self.content_bias)
        inputs = ops.concatenate([memory, ops.swapaxes(dense(x), 0, 1)], axis=1)
        if band.length > 1 and band.memory_length <= 2 * self.heads * band.length:
            read = self._read_projected(query, x, memory, position_score, band, scale)
            read += ops.reshape(self.value.apply(shift), (1, 1, -1))
        else:
            read = self._read_unprojected(query, dense(x), inputs, position_score, scale, shift)
        return self._project(read, self.merge.kernel) + self.merge.bias, inputs[:, band.length :]

    def _read_projected(
        self, query: Steps, x: Steps, memory: Tensor, position_score: Tensor, band: Band, scale: Tensor
    ) -> Tensor:
        """The usual order: project every input to a key and a value."""
        key_kernel, value_kernel = (scale[:, None] * linear.kernel for linear in (self.key, self.value))
        if isinstance(query, Lookup) and self._are_few(query, band):
            content_score = self._content_score_by_symbol(query, key_kernel, x, memory, band)
        else:
            keys = self._all_projected(x, memory, key_kernel, band)
            content_score = self._batched(band.queries(self._heads_first(query)), keys, transpose_right=True)
        weights, total = _softmax_parts(content_score, position_score)
        summed = self._batched(weights, self._all_projected(x, memory, value_kernel, band))
        return kernels.join_heads(band.whole(_divided(summed, total)))

    def _read_unprojected(
        self, query: Steps, x: Tensor, inputs: Tensor, position_score: Tensor, scale: Tensor, shift: Tensor
    ) -> Tensor:
        """For few queries, as in acting: q . (W_k x) = (W_k' q) . x, and mean(W_v x) = W_v mean(x)."""
        length, batch, _ = x.shape
        probe = self._heads_first(stepwise(lambda query: self._probe(query, self.key.kernel), query)) * scale
        probe, x = ops.reshape(probe, (batch, -1, self.size)), ops.swapaxes(x, 0, 1)
        # Of the inputs only x takes a gradient. A sequence gets it from second products, with x alone.
        inputs = ops.stop_gradient(inputs) if length > 1 else inputs
        content_score = ops.swapaxes(self._batched(inputs, probe, transpose_right=True), 1, 2)
        if length > 1:
            content_score = sharing_gradient(content_score, self._batched(ops.stop_gradient(probe), x, True))
        weights, total = _softmax_parts(content_score, ops.reshape(position_score, content_score.shape))
        summed = self._batched(weights, inputs)
        if length > 1:
            summed = sharing_gradient(summed, self._batched(ops.stop_gradient(weights[..., -length:]), x))
        mean = ops.reshape(_divided(summed, total) * scale + shift, (batch, self.heads, length, self.size))
        read = self.einsum("bhts,shd->tbhd", mean, self._by_head(self.value.kernel))
        return ops.reshape(read, (length, batch, -1))

    def _content_score_by_symbol(
        self, query: Lookup, key_kernel: Tensor, x: Steps, memory: Tensor, band: Band
    ) -> Tensor:
        """Each symbol's query scores the keys once, and each step takes its symbol's row."""
        count = query.table.shape[0]
        probes = ops.reshape(self._probe(query.table, key_kernel), (count, self.heads, self.size))
        scores = self._all_projected(x, memory, ops.reshape(ops.transpose(probes), (self.size, -1)), band)
        scores = ops.swapaxes(scores, -1, -2)  # [B, H, blocks, symbols, keys]
        first_rows = count * np.arange(np.prod(scores.shape[:3]), dtype="int32").reshape(*scores.shape[:3], 1)
        taken = take_rows(ops.stop_gradient(scores), first_rows + _symbols_by_block(query, band))
        one_hot = ops.transpose(ops.reshape(query.one_hot, (*query.symbol.shape, 1, count)), (1, 2, 0, 3))
        return sharing_gradient(taken, kernels.product(band.queries(ops.repeat(one_hot, self.heads, 1)), scores))

    def _position_score(self, query: Steps, band: Band) -> Tensor:
        """By key, masked, and less each row's largest, which a softmax ignores.

        Trained scores reach several hundred. There float32 rounds the gaps between them so coarsely that acting and
        training disagree by over 1e-4, so they are float64 until the largest is taken off. Gradients need no such care.
        """
        positions = self._by_head(self.position.apply(sinusoids(band.memory_length, self.size)[::-1]))
        positions = ops.transpose(positions, (1, 2, 0))
        precise = "float64" if self.product_dtype == "float32" and backend.NAME == "tensorflow" else "float32"

        def by_offset(dtype: str) -> Tensor:
            return self._heads_first(stepwise(lambda query: self._per_head(query, positions, dtype), query))

        if isinstance(query, Lookup) and self._are_few(query, band):
            table = ops.reshape(self._per_head(query.table, positions, precise), (-1, 1, band.memory_length + 1))
            table = band.by_key(ops.repeat(_less_largest(table), band.block, 1))  # [symbols * H, block, keys]
            places = np.arange(self.heads * band.block, dtype="int32").reshape(self.heads, 1, -1)
            exact = band.masked_by_key(take_rows(table, _symbols_by_block(query, band) * places.size + places))
        else:
            exact = band.by_key(band.queries(_less_largest(band.masked_by_offset(by_offset(precise)))))
        if band.length == 1:
            return exact
        return sharing_gradient(ops.stop_gradient(exact), band.by_key(band.queries(by_offset("float32"))))

    def _are_few(self, query: Lookup, band: Band) -> bool:
        """Whether scoring every symbol is less work than scoring every step."""
        return query.table.shape[0] <= min(self.head_dim, query.symbol.shape[1] * band.blocks)

    def _all_projected(self, x: Steps, memory: Tensor, kernel: Tensor, band: Band) -> Tensor:
        """The memory and then `x`, times `kernel`, as `[B, H, blocks, keys, D]`."""
        of_memory = split_heads(self._project(memory, kernel), self.heads, (0, 2, 1))
        of_x = self._heads_first(stepwise(partial(self._project, kernel=kernel), x))
        return band.keys(ops.concatenate([of_memory, of_x], axis=2))

    def _biased(self, query: Steps, bias: Tensor) -> Steps:
        return stepwise(lambda query: (query + ops.reshape(bias, (-1,))) * self.head_dim**-0.5, query)

    def _probe(self, query: Tensor, key_kernel: Tensor) -> Tensor:
        """W_k' q for each head, `[..., H * size]`."""
        by_head = ops.transpose(self._by_head(key_kernel), (1, 2, 0))
        return ops.cast(self._per_head(query, by_head, self.product_dtype), "float32")

    def _per_head(self, x: Tensor, kernel: Tensor, dtype: str) -> Tensor:
        """`[..., H * D]` by `[H, D, N]`, to `[..., H * N]`."""
        by_head = ops.cast(ops.reshape(x, (-1, self.heads, self.head_dim)), dtype)
        return ops.reshape(ops.einsum("rhd,hdn->rhn", by_head, ops.cast(kernel, dtype)), (*x.shape[:-1], -1))

    def _heads_first(self, x: Steps) -> Tensor:
        """`[T, B, H * D]` to `[B, H, T, D]`."""
        return split_heads(dense(x), self.heads, (1, 2, 0))

    def _project(self, x: Tensor, kernel: Tensor) -> Tensor:
        return kernels.project(x, kernel, self.product_dtype)

    def _batched(self, left: Tensor, right: Tensor, transpose_right: bool = False) -> Tensor:
        left, right = ops.cast(left, self.product_dtype), ops.cast(right, self.product_dtype)
        return ops.cast(kernels.product(left, right, transpose_right), "float32")


def _symbols_by_block(lookup: Lookup, band: Band) -> Tensor:
    """`[B, 1, blocks, block]`."""
    return ops.reshape(ops.transpose(lookup.symbol), (-1, 1, band.blocks, band.block))


def _less_largest(scores: Tensor) -> Tensor:
    return ops.cast(scores - ops.stop_gradient(ops.max(scores, axis=-1, keepdims=True)), "float32")


def _softmax_parts(content: Tensor, position: Tensor) -> tuple[Tensor, Tensor]:
    """The numerators of the softmax of their sum, and each row's denominator. Dividing later divides fewer numbers."""
    top = ops.stop_gradient(ops.max(barrier(content + position), axis=-1, keepdims=True))
    weights = barrier(ops.exp(gradient_barrier(position - top + content)))  # the large terms cancel first
    return weights, gradient_barrier(ops.sum(weights, axis=-1, keepdims=True))


def _divided(summed: Tensor, total: Tensor) -> Tensor:
    return gradient_barrier(barrier(summed)) * ops.reciprocal(total)
