from typing import Any

import numpy as np
from keras import ops
from pydantic import Field

from archs.backend import Tensor, scan
from archs.core import State
from archs.cores.attention import HeadOptions
from archs.cores.recurrence import RecurrentLayer, Stacked
from archs.layers import LayerNorm, Linear, episode_numbers, reshape

LONGEST_CHUNK = 64


class LinearAttentionLayer(RecurrentLayer):
    def __init__(self, inputs: int, options: Any) -> None:
        super().__init__()
        size, self.heads, self.head_dim = options.size, options.num_heads, options.head_width
        # The last column is the sum of the keys, which normalises the rest.
        self.state_shapes = ((self.heads, self.head_dim, self.head_dim + 1),)
        self.resize = Linear(inputs, size) if inputs != size else None
        self.projection = Linear(size, 3 * self.heads * self.head_dim, bias=False)
        self.merge = Linear(self.heads * self.head_dim, size)
        self.attention_norm, self.output_norm = LayerNorm(size), LayerNorm(size)
        self.expand, self.contract = Linear(size, options.ff_size or size), Linear(options.ff_size or size, size)
        self.built = True

    def unroll(self, x: Tensor, keep: Tensor, state: State) -> tuple[Tensor, State]:
        x = x if self.resize is None else self.resize.apply(x)
        length, batch = x.shape[:2]
        chunk = max(size for size in range(1, LONGEST_CHUNK + 1) if length % size == 0)
        chunked = (length // chunk, chunk, batch)
        projected = reshape(self.projection.apply(x), (*chunked, self.heads, 3 * self.head_dim))
        sums, (read,) = scan(_attend, state[0], (projected, reshape(1 - keep, chunked)))
        x = self.attention_norm.apply(x + self.merge.apply(reshape(read, (length, batch, self.heads * self.head_dim))))
        return self.output_norm.apply(x + self.contract.apply(ops.relu(self.expand.apply(x)))), (sums,)


def _attend(sums: Tensor, inputs: State) -> tuple[Tensor, State]:
    """All steps of one chunk at once; earlier chunks count through `sums`, the total of key x value."""
    projected, first = inputs
    query, key, value = ops.split(ops.transpose(projected, (1, 2, 0, 3)), 3, axis=-1)
    query, key = ops.elu(query) + 1, ops.elu(key) + 1
    value = ops.pad(value, [(0, 0), (0, 0), (0, 0), (0, 1)], constant_values=1.0)
    episode = ops.transpose(episode_numbers(first))[:, None, :, None]
    carried = ops.cast(episode == 0, "float32")
    visible = ops.cast(episode == ops.swapaxes(episode, 2, 3), "float32") * np.tri(first.shape[0], dtype="float32")
    weights = ops.matmul(query, ops.swapaxes(key, 2, 3)) * visible
    totals = ops.matmul(weights, value) + ops.matmul(query, sums) * carried
    still_current = ops.cast(episode == episode[:, :, -1:], "float32")
    sums = sums * carried[:, :, -1:] + ops.matmul(ops.swapaxes(key * still_current, 2, 3), value)
    return sums, (ops.transpose(totals[..., :-1] / (totals[..., -1:] + 1e-6), (2, 0, 1, 3)),)


class LinearAttention(Stacked):
    """A causal transformer with the kernel `elu(x) + 1` (Katharopoulos et al., 2020, arXiv 2006.16236)."""

    class Options(HeadOptions):
        num_heads: int = Field(4, ge=1, le=256, description="Attention heads")

    def make_layer(self, inputs: int) -> RecurrentLayer:
        return LinearAttentionLayer(inputs, self.options)
