"""Cutting a rollout into the sequences that minibatches are drawn from."""

from typing import Any

from keras import ops, tree

from archs.backend import Tensor
from sweeps.engines.fused.columns import Columns


class Sequences:
    """Holds nested `[chunks * length, B, ...]` tensors. Sequence `c * B + b` is chunk c of copy b."""

    def __init__(self, rollout: Any, length: int) -> None:
        self._rollout, self._parts = rollout, tree.flatten(rollout)
        small = [part for part in self._parts if not _is_image(part)]
        self._columns = Columns(small, axes=2)
        self._table = self._columns.join(small)
        self._length, self._copies = length, self._table.shape[1]

    def take(self, chosen: Tensor) -> Any:
        """The same nest, as `[length, len(chosen), ...]`."""
        first_rows = chosen // self._copies * (self._length * self._copies) + chosen % self._copies
        rows = ops.arange(self._length, dtype="int32")[:, None] * self._copies + first_rows

        def gather(part: Tensor) -> Tensor:
            return ops.take(ops.reshape(part, (-1, *part.shape[2:])), rows, axis=0)

        small = iter(self._columns.split(gather(self._table)))
        parts = [gather(part) if _is_image(part) else next(small) for part in self._parts]
        return tree.pack_sequence_as(self._rollout, parts)


def _is_image(part: Tensor) -> bool:
    return len(part.shape) > 3
