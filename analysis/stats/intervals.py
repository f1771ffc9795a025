"""95% intervals over the searches or seeds of one cell."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy import interpolate, optimize, special

TAIL = 0.025
NO_INTERVAL = (np.nan, np.nan)

Bounds = tuple[float, float]  # the lowest and the highest score that can be had


def identical(scores: np.ndarray) -> bool:
    """Equal but for rounding, which in float32 returns reaches about 1e-6."""
    return bool(np.ptp(scores) <= 1e-6 * np.abs(scores).max())


def student_half_width(scores: np.ndarray) -> np.ndarray:
    """t(n - 1, 0.975) s / sqrt(n), over the first axis."""
    n = len(scores)
    return special.stdtrit(n - 1, 1 - TAIL) * scores.std(axis=0, ddof=1) / np.sqrt(n)


def mean_interval(scores: np.ndarray, bounds: Bounds | None = None) -> tuple[float, float]:
    """Gaffke's interval within `bounds`, and Student's without them. One score gives none.

    Equal scores give Student's no spread to go by, so there is none for them either.
    """
    if len(scores) < 2 or (bounds is None and identical(scores)):
        return NO_INTERVAL
    mean = float(scores.mean())
    if bounds is None:
        half = float(student_half_width(scores))
        return mean - half, mean + half
    # A top that is the best attainable mean can be passed by a lucky score.
    low = _gaffke_limit(tuple(scores), min(bounds[0], scores.min()), TAIL)
    high = _gaffke_limit(tuple(scores), max(bounds[1], scores.max()), 1 - TAIL)
    return min(max(low, bounds[0]), mean), max(min(high, bounds[1]), mean)


@lru_cache(maxsize=4096)  # a cell enters many pairs
def _gaffke_limit(scores: tuple[float, ...], end: float, quantile: float) -> float:
    """A quantile of the mean of the scores and one more at `end`, under flat Dirichlet weights.

    This is Gaffke's bound (Learned-Miller and Thomas, 2019). For scores of 0 and 1 it is Clopper and Pearson's.
    The density of that mean is the B-spline whose knots are the values, so nothing needs to be drawn.
    """
    values = np.sort(np.append(scores, end))
    if not (spread := np.ptp(values)):
        return float(end)
    knots = ((values - values[0]) / spread).round(12)
    area = interpolate.BSpline.basis_element(knots).antiderivative()
    start, total = area(0), 1 / len(scores)
    share = optimize.brentq(lambda x: (area(x) - start if x < 1 else total) - quantile * total, 0, 1)
    return float(values[0] + share * spread)


def binomial_interval(successes: float, n: int) -> tuple[float, float]:
    """Clopper and Pearson's exact interval for a share; none for one seed. A search may succeed in part."""
    from statsmodels.stats.proportion import proportion_confint  # slow to import

    return proportion_confint(successes, n, 2 * TAIL, method="beta") if n > 1 else NO_INTERVAL


def splits(normalised: np.ndarray) -> bool:
    """Whether seeds fall into two groups: one gap spans a quarter of the scale and most of their spread."""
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
