"""Products and transposes, spelled as XLA runs them fastest on a CPU. They work only in compiled code."""

from collections.abc import Callable
from typing import Any

import numpy as np
from keras import ops

from archs import backend
from archs.backend import Tensor

BLOCK_ROWS = 128  # a block of this height stays in the first-level cache while it is transposed


def barrier(x: Tensor) -> Tensor:
    """An optimisation barrier: `x` is computed once. XLA would repeat its work in each kernel that reads it."""
    return _with_gradient(stored, lambda upstream: upstream, x)


def gradient_barrier(x: Tensor) -> Tensor:
    """The same for the gradient of `x`, where that sums many arrays."""
    return _with_gradient(lambda x: x, stored, x)


def sharing_gradient(value: Tensor, source: Tensor) -> Tensor:
    """`value`, whose last columns' gradient also goes to `source`. XLA then never computes `source` itself."""
    return _with_gradient(lambda value, _: ops.copy(value), lambda d: (d, d[..., -source.shape[-1] :]), value, source)


def sigmoid(x: Tensor) -> Tensor:
    """By way of tanh, which XLA vectorises inside a fused kernel far better than an exponential and a division."""
    return 0.5 * ops.tanh(0.5 * x) + 0.5


def product(left: Tensor, right: Tensor, transpose_right: bool = False) -> Tensor:
    """A matrix product, with any equal leading axes. Its gradient stores the transposes that it needs."""

    def multiply(left: Tensor, right: Tensor) -> Any:
        def gradient(upstream: Tensor) -> tuple[Tensor, Tensor]:
            first, second = (upstream, left) if transpose_right else (left, upstream)
            d_left = ops.matmul(upstream, right if transpose_right else _transposed(right))
            return d_left, transposed_product(first, second)

        # Merged with what makes its operand, a transpose runs ten times slower.
        return ops.matmul(left, _transposed(stored(right)) if transpose_right else right), gradient

    return backend.with_own_gradient(multiply, left, right)


def transposed_product(left: Tensor, right: Tensor) -> Tensor:
    """The transpose of `left`, times `right`. XLA's fast library takes no transposed left operand."""
    rows, columns = left.shape[-2:]
    if len(left.shape) == 2 and rows > BLOCK_ROWS and rows % BLOCK_ROWS == 0 and columns >= 16:
        blocks = (ops.reshape(x, (-1, BLOCK_ROWS, x.shape[1])) for x in (left, right))
        return ops.sum(transposed_product(*blocks), axis=0)
    return ops.matmul(stored(_transposed(stored(left))), right)


def project(x: Tensor, kernel: Tensor, dtype: str) -> Tensor:
    """`[..., K] x [K, N]`, as `Module.matmul`."""
    x, kernel = ops.cast(x, dtype), ops.cast(ops.convert_to_tensor(kernel), dtype)
    rows, shape = (-1, kernel.shape[0]), (*x.shape[:-1], kernel.shape[1])
    # Beyond these sizes a stored transpose leaves the cache, or no longer matters.
    if 128 <= np.prod(x.shape[:-1]) <= 2048 and all(16 <= side <= 128 for side in kernel.shape):
        return ops.cast(gradient_barrier(ops.reshape(product(ops.reshape(barrier(x), rows), kernel), shape)), "float32")
    return ops.cast(ops.reshape(ops.matmul(ops.reshape(x, rows), kernel), shape), "float32")


def take_rows(table: Tensor, rows: Tensor) -> Tensor:
    """The rows of `[..., D]` with these numbers, counted through all its leading axes."""
    return barrier(ops.take(ops.reshape(barrier(table), (-1, table.shape[-1])), stored(rows), axis=0))


def split_heads(x: Tensor, heads: int, order: tuple[int, int, int]) -> Tensor:
    """`[M, N, H * D]` to `[M, N, H, D]`, with the first three axes put in `order`."""

    def split(x: Tensor) -> Tensor:
        return ops.transpose(ops.reshape(x, (*x.shape[:2], heads, -1)), (*order, 3))

    return _with_gradient(split, lambda upstream: _gathered(upstream, np.argsort(order), tuple(x.shape)), x)


def join_heads(x: Tensor) -> Tensor:
    """`[B, H, T, D]` to `[T, B, H * D]`."""
    batch, heads, length, width = x.shape
    return _with_gradient(
        lambda x: _gathered(x, (2, 0, 1), (length, batch, heads * width)),
        lambda upstream: ops.transpose(ops.reshape(upstream, (length, batch, heads, width)), (1, 2, 0, 3)),
        x,
    )


def _gathered(x: Tensor, order: Any, shape: Any) -> Tensor:
    """Put the first three axes in `order`, and reshape. As a transpose, this would move one number at a time."""
    rows = np.arange(np.prod(x.shape[:3]), dtype="int32").reshape(x.shape[:3]).transpose(order).ravel()
    return ops.reshape(stored(ops.take(ops.reshape(x, (-1, x.shape[3])), rows, axis=0)), shape)


def _transposed(x: Tensor) -> Tensor:
    return ops.swapaxes(x, -1, -2)


def stored(x: Tensor) -> Tensor:
    """`barrier`, where no gradient passes."""
    return backend.barrier(x)


def _with_gradient(function: Callable[..., Tensor], gradient: Callable[[Tensor], Any], *arguments: Tensor) -> Tensor:
    return backend.with_own_gradient(lambda *arguments: (function(*arguments), gradient), *arguments)
