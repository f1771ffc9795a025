"""95% intervals over the seeds of one cell."""

from collections.abc import Sequence

import numpy as np
from scipy import special

TAIL = 0.025
NO_INTERVAL = (np.nan, np.nan)


def identical(scores: np.ndarray) -> bool:
    """Equal but for rounding, which in float32 returns reaches about 1e-6."""
    return bool(np.ptp(scores) <= 1e-6 * np.abs(scores).max())


def student_half_width(scores: np.ndarray) -> np.ndarray:
    """t(n - 1, 0.975) s / sqrt(n), over the first axis."""
    n = len(scores)
    return special.stdtrit(n - 1, 1 - TAIL) * scores.std(axis=0, ddof=1) / np.sqrt(n)


def mean_interval(scores: np.ndarray, score_range: Sequence[float] | None = None) -> tuple[float, float]:
    """Student's interval; none for one seed.

    Identical seeds have no spread to go by. They show only that the share of seeds that would score otherwise is
    below the exact binomial limit for 0 of n, so the interval lets that share lie at either end of the range.
    """
    if len(scores) < 2:
        return NO_INTERVAL
    mean = float(scores.mean())
    if not identical(scores):
        half = float(student_half_width(scores))
        return mean - half, mean + half
    if score_range is None or identical(np.array(score_range[:2])):
        return NO_INTERVAL
    unseen = binomial_interval(0, len(scores))[1]
    return mean - unseen * max(mean - score_range[0], 0), mean + unseen * max(score_range[1] - mean, 0)


def binomial_interval(successes: int, n: int) -> tuple[float, float]:
    """Clopper and Pearson's exact interval for a share; none for one seed."""
    if n < 2:
        return NO_INTERVAL
    low = special.betaincinv(successes, n - successes + 1, TAIL) if successes else 0.0
    high = special.betaincinv(successes + 1, n - successes, 1 - TAIL) if successes < n else 1.0
    return float(low), float(high)


def splits(normalised: np.ndarray) -> bool:
    """Whether seeds fall into two groups: one gap spans a quarter of the range and most of their spread."""
    if len(normalised) < 3:
        return False
    gap = np.diff(np.sort(normalised)).max()
    return bool(gap >= 0.25 and gap >= 0.6 * np.ptp(normalised))


def on_common_grid(curves: Sequence[tuple[np.ndarray, np.ndarray]], points: int = 200) -> tuple[np.ndarray, np.ndarray]:
    """Interpolate (x, y) curves over the span that all of them cover. Returns x [points] and y [curves, points]."""
    start, end = max(x[0] for x, _ in curves), min(x[-1] for x, _ in curves)
    grid = np.unique(np.concatenate([x[(x >= start) & (x <= end)] for x, _ in curves]))
    if len(grid) > points:
        grid = np.linspace(start, end, points)
    return grid, np.array([np.interp(grid, x, y) for x, y in curves])
