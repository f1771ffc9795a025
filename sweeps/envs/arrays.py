"""The few array functions that tasks need, on NumPy and compiled. Operators and slices work on both."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

Array = Any


@dataclass(frozen=True)
class Namespace:
    """`columns` stacks `[B]` arrays into `[B, n]`; `join` and `row_sum` work along the last axis.

    `flatten` makes `[B, ...]` into `[B, n]`.
    """

    to_float: Callable[[Array], Array]
    to_bytes: Callable[[Array], Array]
    where: Callable[[Array, Array, Array], Array]
    columns: Callable[[list[Array]], Array]
    join: Callable[[list[Array]], Array]
    flatten: Callable[[Array], Array]
    row_sum: Callable[[Array], Array]
    zeros_like: Callable[[Array], Array]
    clip: Callable[[Array, float, float], Array]
    minimum: Callable[[Array, Array], Array]
    maximum: Callable[[Array, Array], Array]
    floor: Callable[[Array], Array]
    sqrt: Callable[[Array], Array]
    exp: Callable[[Array], Array]
    log: Callable[[Array], Array]
    sin: Callable[[Array], Array]
    cos: Callable[[Array], Array]


NUMPY = Namespace(
    to_float=lambda x: x.astype(np.float32),
    to_bytes=lambda x: x.astype(np.uint8),
    where=np.where,
    columns=lambda xs: np.array(xs).T,
    join=lambda xs: np.concatenate(xs, -1),
    flatten=lambda x: x.reshape(len(x), -1),
    row_sum=lambda x: x.sum(-1),
    zeros_like=lambda x: np.zeros(x.shape, x.dtype),
    clip=np.clip,
    minimum=np.minimum,
    maximum=np.maximum,
    floor=np.floor,
    sqrt=np.sqrt,
    exp=np.exp,
    log=np.log,
    sin=np.sin,
    cos=np.cos,
)


@cache
def compiled() -> Namespace:
    from keras import ops

    return Namespace(
        to_float=lambda x: ops.cast(x, "float32"),
        to_bytes=lambda x: ops.cast(x, "uint8"),
        where=ops.where,
        columns=lambda xs: ops.stack(xs, -1),
        join=lambda xs: ops.concatenate(xs, -1),
        flatten=lambda x: ops.reshape(x, (x.shape[0], -1)),
        row_sum=lambda x: ops.sum(x, -1),
        zeros_like=ops.zeros_like,
        clip=ops.clip,
        minimum=ops.minimum,
        maximum=ops.maximum,
        floor=ops.floor,
        sqrt=ops.sqrt,
        exp=ops.exp,
        log=ops.log,
        sin=ops.sin,
        cos=ops.cos,
    )
