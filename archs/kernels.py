"""Products and transposes, spelled as XLA runs them fastest on a CPU. Anywhere else each is the plain operation."""

from collections.abc import Callable
from typing import Any

import numpy as np
from keras import ops

from archs.timeloop import Tensor, is_compiling_for_cpu, stored

BLOCK_ROWS = 128  # a block of this height stays in the first-level cache while it is transposed


def product(left: Tensor, right: Tensor, transpose_right: bool = False) -> Tensor:
    """A matrix product, with any equal leading axes, whose gradient stores the transpose that it needs.

    XLA's fast library takes no transposed left operand, and the other spends a third of that gradient packing.
    """

    def multiply(left: Tensor, right: Tensor) -> Tensor:
        # Merged with what makes its operand, a transpose runs ten times slower.
        return ops.matmul(left, _transposed(kept(right)) if transpose_right else right)

    def gradient(upstream: Tensor) -> tuple[Tensor, Tensor]:
        first, second = (upstream, left) if transpose_right else (left, upstream)
        d_left = ops.matmul(upstream, right if transpose_right else _transposed(right))
        return d_left, transposed_product(first, second)

    return _with_gradient(multiply, gradient, left, right)


def transposed_product(left: Tensor, right: Tensor) -> Tensor:
    """The transpose of `left`, times `right`."""
    if not _is_tuned(left, right):
        return ops.matmul(_transposed(left), right)
    rows, columns = left.shape[-2:]
    if len(left.shape) == 2 and rows > BLOCK_ROWS and rows % BLOCK_ROWS == 0 and columns >= 16:
        blocks = (ops.reshape(x, (-1, BLOCK_ROWS, x.shape[1])) for x in (left, right))
        return ops.sum(transposed_product(*blocks), axis=0)
    return ops.matmul(stored(_transposed(stored(left))), right)


def tall_product(left: Tensor, kernel: Tensor) -> Tensor:
    """`[..., K] x [K, N]`. Its operands are stored before they are reshaped, or XLA makes them anew in each shape."""
    flat = product(ops.reshape(kept(left), (-1, kernel.shape[0])), kernel)
    return with_stored_gradient(ops.reshape(flat, (*left.shape[:-1], kernel.shape[1])))


def kept(x: Tensor) -> Tensor:
    """`x`, computed once. XLA would merge its work into each kernel that reads it, often no longer vectorised."""
    return _with_gradient(stored, lambda upstream: upstream, x) if _is_tuned(x) else x


def take_rows(table: Tensor, rows: Tensor) -> Tensor:
    """The rows of `[..., D]` with these numbers, counted through all its leading axes."""
    return kept(ops.take(ops.reshape(kept(table), (-1, table.shape[-1])), kept(rows), axis=0))


def split_heads(x: Tensor, heads: int, order: tuple[int, int, int]) -> Tensor:
    """`[M, N, H * D]` to `[M, N, H, D]`, with the first three axes put in `order`."""

    def split(x: Tensor) -> Tensor:
        shape = [-1 if size is None else size for size in (*x.shape[:2], heads, x.shape[2] // heads)]
        return ops.transpose(ops.reshape(x, shape), (*order, 3))

    return _with_gradient(split, lambda upstream: _gathered(upstream, np.argsort(order), tuple(x.shape)), x)


def join_heads(x: Tensor) -> Tensor:
    """`[B, H, T, D]` to `[T, B, H * D]`."""
    batch, heads, length, width = x.shape
    shape = (length, batch or -1, heads * width)
    if not _is_tuned(x):
        return ops.reshape(ops.transpose(x, (2, 0, 1, 3)), shape)
    return _with_gradient(
        lambda x: _gathered(x, (2, 0, 1), shape),
        lambda upstream: ops.transpose(ops.reshape(upstream, (length, batch, heads, width)), (1, 2, 0, 3)),
        x,
    )


def with_stored_gradient(x: Tensor) -> Tensor:
    """`x`, for a gradient that sums many arrays. XLA would sum them again in each kernel that reads it."""
    return _with_gradient(lambda x: x, stored, x)


def _transposed(x: Tensor) -> Tensor:
    return ops.swapaxes(x, -1, -2)


def _gathered(x: Tensor, order: Any, shape: Any) -> Tensor:
    """Put the first three axes in `order`, and reshape. As a transpose, this would move one number at a time."""
    rows = np.arange(np.prod(x.shape[:3]), dtype="int32").reshape(x.shape[:3]).transpose(order).ravel()
    return ops.reshape(stored(ops.take(ops.reshape(x, (-1, x.shape[3])), rows, axis=0)), shape)


def _with_gradient(function: Callable[..., Tensor], gradient: Callable[[Tensor], Any], *arguments: Tensor) -> Tensor:
    if not _is_tuned(*arguments):
        return function(*arguments)
    return ops.custom_gradient(lambda *arguments: (function(*arguments), gradient))(*arguments)


def _is_tuned(*tensors: Tensor) -> bool:
    return is_compiling_for_cpu() and all(x.shape.is_fully_defined() for x in tensors)
