"""Finds the width that gives a parameter count, building as few networks as it can."""

import bisect
import math
from collections.abc import Callable, Sequence

_FIRST_GUESSES = (32, 128)


def nearest_size(sizes: Sequence[int], count_of: Callable[[int], int], target: int) -> tuple[int, int]:
    """Of ascending `sizes`, whose counts ascend too, the one nearest `target` (the smaller on a tie), and its count."""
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


def _guess(counts: dict[int, int], target: int) -> float:
    """A count grows about as the square of the width, so its root is nearly a line."""
    if len(counts) < len(_FIRST_GUESSES):
        return _FIRST_GUESSES[len(counts)]
    a, b = sorted(counts, key=lambda size: abs(counts[size] - target))[:2]
    slope = (math.sqrt(counts[b]) - math.sqrt(counts[a])) / (b - a)
    return a + (math.sqrt(target) - math.sqrt(counts[a])) / slope if slope > 0 else math.inf
