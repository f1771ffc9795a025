"""Measures a network without computing its weights, and finds the `size` that gives a parameter count."""

import bisect
import math
from collections.abc import Callable, Sequence
from typing import Any

from pydantic import BaseModel, ValidationError

from archs.registry import core_class
from archs.spec import NetworkSpec

LARGEST_SIZE = 8192
_FIRST_GUESSES = (32, 128)


def measure(spec: NetworkSpec) -> dict[str, int]:
    """The fields of `archs.sizes.Sizes`. Loads the backend."""
    import keras

    from archs.network import Network
    from archs.sizes import sizes_of

    model = spec.model.model_copy(update={"orthogonal_gain": None})  # which would compute every matrix
    # In this scope the weights get shapes but no values, so a large network costs no time or memory.
    with keras.StatelessScope(initialize_variables=False):
        return sizes_of(Network(spec.model_copy(update={"model": model})))._asdict()


def match_size(spec: NetworkSpec, target: int) -> tuple[int, int]:
    """The core's `size` that brings the network nearest to `target` parameters, and the count at that size."""
    options_model = core_class(spec.core).Options

    def options_at(size: int) -> dict[str, Any]:
        return spec.core_options | {"size": size}

    def count_at(size: int) -> int:
        return measure(spec.model_copy(update={"core_options": options_at(size)}))["params"]

    sizes = [size for size in range(1, LARGEST_SIZE + 1) if _accepts(options_model, options_at(size))]
    if not sizes:
        options_model.model_validate(options_at(LARGEST_SIZE))  # raises the reason
    return nearest_size(sizes, count_at, target)


def nearest_size(sizes: Sequence[int], count_of: Callable[[int], int], target: int) -> tuple[int, int]:
    """Of ascending `sizes`, whose counts ascend too, the one nearest `target` (the smaller on a tie), and its count.

    Each count builds a network, so this interpolates where a plain bisection would need 13 of them.
    """
    counts: dict[int, int] = {}
    below, above = -1, len(sizes)  # the answer is one of these two once they meet
    while above - below > 1:
        index = min(max(bisect.bisect(sizes, _guess(counts, target)) - 1, below + 1), above - 1)
        if len(counts) > 8:  # the counts are not the parabola that the guess assumes
            index = (below + above) // 2
        counts[sizes[index]] = count_of(sizes[index])
        below, above = (index, above) if counts[sizes[index]] <= target else (below, index)
    best = min((sizes[i] for i in (below, above) if 0 <= i < len(sizes)), key=lambda size: abs(counts[size] - target))
    return best, counts[best]


def _accepts(model: type[BaseModel], values: dict[str, Any]) -> bool:
    try:
        model.model_validate(values)
    except ValidationError:
        return False
    return True


def _guess(counts: dict[int, int], target: int) -> float:
    """A count grows about as the square of the width, so its root is nearly a line."""
    if len(counts) < len(_FIRST_GUESSES):
        return _FIRST_GUESSES[len(counts)]
    a, b = sorted(counts, key=lambda size: abs(counts[size] - target))[:2]
    slope = (math.sqrt(counts[b]) - math.sqrt(counts[a])) / (b - a)
    return a + (math.sqrt(target) - math.sqrt(counts[a])) / slope if slope > 0 else math.inf
