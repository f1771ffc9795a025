"""The two-sided test between two architectures, and the corrections for many tests and for repeated looks.

`tasks_a` and `tasks_b` hold one array of scores for each task, with the units on the last axis.
"""

from functools import lru_cache
from itertools import combinations
from math import comb

import numpy as np
from scipy import special

from analysis.stats.aggregates import Tasks
from analysis.stats.intervals import identical

ALPHA = 0.05  # over all of a report's tests, and all looks
FIRST_LOOK = 0.04
MIN_GAP = 0.01  # of the scale
SHUFFLES, MOST_SHUFFLES = 20_000, 400_000
_MOST_DEALT = 40_000_000  # scores in one table of shuffles, to bound its memory


def p_value(tasks_a: Tasks, tasks_b: Tasks) -> float:
    """The larger of Welch's p-value and the permutation test's; NaN with one unit.

    The permutation test holds for any shape of distribution, and Welch's for unequal spreads. But where two samples
    do not overlap, shuffling cannot tell a wide gap from a narrow one. A wide one comes by chance either from two
    outcomes or from smooth noise, so the sum of those two chances stands in where it is smaller.
    """
    if min(map(len, [*tasks_a, *tasks_b])) < 2:
        return np.nan
    if all(identical(np.concatenate(pair)) for pair in zip(tasks_a, tasks_b, strict=True)):
        return 1.0
    smooth, shuffled = float(welch_p(tasks_a, tasks_b)), permutation_p(tasks_a, tasks_b)
    a, b = tasks_a[0], tasks_b[0]
    if len(tasks_a) == 1 and (a.min() > b.max() or b.min() > a.max()):
        shuffled = min(shuffled, least_p(len(a), len(b)) + smooth)
    return max(smooth, shuffled)


def least_p(m: int, n: int) -> float:
    """The largest chance that one distribution with two outcomes gives m units one of them and n units the other.

    It is the p-value of Barnard's test for that table. No gap on one task, however wide, gets a smaller one.
    """
    return 2 * (m / (m + n)) ** m * (n / (m + n)) ** n


def welch(tasks_a: Tasks, tasks_b: Tasks) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean over tasks of A's mean less B's, its standard error, and Welch's degrees of freedom.

    SciPy's and statsmodels' take two samples, and so only one task.
    """
    gap = np.mean([a.mean(axis=-1) - b.mean(axis=-1) for a, b in zip(tasks_a, tasks_b, strict=True)], axis=0)
    sizes = np.array([task.shape[-1] for task in (*tasks_a, *tasks_b)])
    variances = np.stack([task.var(axis=-1, ddof=1) for task in (*tasks_a, *tasks_b)], axis=-1) / sizes
    variances = np.maximum(variances, 1e-100)  # equal scores must not give 0 / 0
    total = variances.sum(axis=-1)
    return gap, np.sqrt(total) / len(tasks_a), total**2 / (variances**2 / (sizes - 1)).sum(axis=-1)


def welch_p(tasks_a: Tasks, tasks_b: Tasks) -> np.ndarray:
    gap, error, freedom = welch(tasks_a, tasks_b)
    return 2 * special.stdtr(freedom, -np.abs(gap) / error)


def permutation_p(tasks_a: Tasks, tasks_b: Tasks, shuffles: int = SHUFFLES) -> float:
    """Deal the units to A and B afresh within each task. The statistic is the mean over tasks of their difference.

    One task with few units gets every possible deal. Otherwise the observed one counts among random ones (Phipson
    and Smyth, 2010), and a small p-value is measured again with more, so that it can survive a correction.
    """
    observed, size, gaps = 0.0, 0.0, []
    for a, b in zip(tasks_a, tasks_b, strict=True):
        pooled = np.sort(np.concatenate([a, b]))
        pooled -= pooled.mean()
        gaps.append(np.einsum("ds,s->d", _deals(len(a), len(b), shuffles), pooled) * (1 / len(a) + 1 / len(b)))
        observed, size = observed + a.mean() - b.mean(), size + np.ptp(pooled)
    least = abs(observed) - 1e-9 * size
    if len(gaps) == 1 and len(gaps[0]) < shuffles:
        return float(np.mean(np.abs(gaps[0]) >= least))
    shuffled = sum(own[_order(task, len(own), shuffles)] for task, own in enumerate(gaps))
    as_large = np.count_nonzero(np.abs(shuffled) >= least)
    most = min(MOST_SHUFFLES, _MOST_DEALT // max(map(len, [*tasks_a, *tasks_b])) // 2)
    if as_large < 20 and shuffles < most:
        return permutation_p(tasks_a, tasks_b, most)
    return (1 + as_large) / (1 + shuffles)


@lru_cache(maxsize=8)
def _deals(m: int, n: int, most: int) -> np.ndarray:
    """[deals, m + n], true for the units dealt to A: every deal if there are fewer than `most`, or else so many."""
    if comb(m + n, m) >= most:
        return np.random.default_rng([m, n]).permuted(np.tile(np.arange(m + n) < m, (most, 1)), axis=1)
    deals = np.zeros((comb(m + n, m), m + n), bool)
    np.put_along_axis(deals, np.array(list(combinations(range(m + n), m))), True, axis=1)
    return deals


@lru_cache(maxsize=64)
def _order(task: int, deals: int, shuffles: int) -> np.ndarray:
    """Which of a task's deals each shuffle takes, independently of the other tasks."""
    return np.random.default_rng(task).choice(deals, shuffles, replace=deals < shuffles)


def holm(p_values: np.ndarray) -> np.ndarray:
    """Holm's (1979) adjusted p-values. A NaN is a test that was not made.

    The version in statsmodels runs the garbage collector at each call, which is too slow for simulations.
    """
    made = np.count_nonzero(~np.isnan(p_values))
    order = np.argsort(p_values)[:made]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(p_values[order] * np.arange(made, 0, -1)), 1)
    return adjusted


def level(extensions: int) -> float:
    """The share of ALPHA to spend after so many extensions of a sweep. Each takes half of what is left."""
    return (ALPHA - FIRST_LOOK) / 2**extensions if extensions else FIRST_LOOK


def verdict(p: float, normalised_gap: float, alpha: float) -> str:
    if p <= alpha and abs(normalised_gap) > MIN_GAP + 1e-9:
        return "better" if normalised_gap > 0 else "worse"
    return "unclear"
