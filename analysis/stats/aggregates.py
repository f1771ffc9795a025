"""Scores across tasks, after Agarwal et al. (2021).

`tasks` holds one array of normalised scores per task, with seeds on the last axis. Every task weighs the same,
even when one has lost a seed.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import optimize, special

from analysis.stats.intervals import NO_INTERVAL, TAIL, identical

Tasks = Sequence[np.ndarray]
RESAMPLES = 4000
_SCORES_AT_ONCE = 2_000_000


def iqm(tasks: Tasks) -> np.ndarray:
    """The mean of all N scores without the lowest and the highest N // 4."""
    scores = np.concatenate(tasks, axis=-1)
    weights = np.concatenate([np.full(task.shape[-1], 1 / task.shape[-1]) for task in tasks]) / len(tasks)
    cut = (len(weights) // 4) / len(weights)
    order = np.argsort(scores, axis=-1, kind="stable")
    kept = np.diff(np.clip(np.cumsum(weights[order], axis=-1), cut, 1 - cut), axis=-1, prepend=cut)
    return (np.take_along_axis(scores, order, axis=-1) * kept).sum(axis=-1) / kept.sum(axis=-1)


def mean(tasks: Tasks) -> np.ndarray:
    return np.mean([task.mean(axis=-1) for task in tasks], axis=0)


def median(tasks: Tasks) -> np.ndarray:
    """The median of the tasks' means."""
    return np.median([task.mean(axis=-1) for task in tasks], axis=0)


def optimality_gap(tasks: Tasks) -> np.ndarray:
    """The mean shortfall from a score of 1."""
    return 1 - mean([np.minimum(task, 1) for task in tasks])


METRICS = {"iqm": iqm, "mean": mean, "median": median, "optimality_gap": optimality_gap}


def profile(tasks: Tasks, thresholds: np.ndarray) -> np.ndarray:
    """The share of runs that score above each threshold."""
    return np.mean([(task[..., None] > thresholds).mean(axis=-2) for task in tasks], axis=0)


def bootstrap_interval(
    statistic: Callable[[Tasks], np.ndarray], tasks: Tasks, resamples: int = RESAMPLES
) -> tuple[np.ndarray, np.ndarray]:
    """Resample seeds within each task. NaN where a task has one seed, or where no resample differs.

    Plain percentiles are too narrow with few seeds. They are moved out as far as Student's interval is wider than
    the normal one with the plug-in variance: the expanded percentile interval.
    """
    fewest, total = min(map(len, tasks)), sum(map(len, tasks))
    if fewest < 2:
        nothing = np.full(np.shape(statistic(tasks)), np.nan)
        return nothing, nothing
    rng = np.random.default_rng(0)
    ordered = [np.sort(task) for task in tasks]
    batches = np.array_split(np.arange(resamples), 1 + resamples * total // _SCORES_AT_ONCE)
    values = np.concatenate([statistic([rng.choice(t, (len(b), len(t))) for t in ordered]) for b in batches])
    tail = special.ndtr(np.sqrt(fewest / (fewest - 1)) * special.stdtrit(total - len(tasks), TAIL))
    low, high = np.quantile(values, [tail, 1 - tail], axis=0)
    collapsed = high - low < 1e-9
    return np.where(collapsed, np.nan, low), np.where(collapsed, np.nan, high)


def probability_of_improvement(tasks_a: Tasks, tasks_b: Tasks) -> float:
    """The chance that a run of A beats a run of B on a random task. A tie counts half."""
    return float(np.mean([_wins(a, b) for a, b in zip(tasks_a, tasks_b, strict=True)]))


def improvement_interval(tasks_a: Tasks, tasks_b: Tasks) -> tuple[float, float]:
    """Newcombe's score interval for the Mann-Whitney share, which keeps a width when every seed of A wins.

    It holds each p with (estimate - p)^2 <= z^2 V(p). For m and n seeds on one task, with h = (m + n) / 2 - 1,
    V(p) = p (1 - p) (1 + h (1 - p) / (2 - p) + h p / (1 + p)) / (m n).
    """
    sizes = [(len(a), len(b)) for a, b in zip(tasks_a, tasks_b, strict=True)]
    if min(map(min, sizes)) < 2:
        return NO_INTERVAL
    estimate = probability_of_improvement(tasks_a, tasks_b)
    scale = special.ndtri(TAIL) ** 2 / len(sizes) ** 2
    constant = sum(1 / (m * n) for m, n in sizes)
    slope = sum(((m + n) / 2 - 1) / (m * n) for m, n in sizes)

    def excess(p: float) -> float:
        return (estimate - p) ** 2 - scale * p * (1 - p) * (constant + slope * ((1 - p) / (2 - p) + p / (1 + p)))

    inside = min(max(estimate, 1e-9), 1 - 1e-9)
    low = optimize.brentq(excess, 0, inside) if estimate > 0 else 0.0
    high = optimize.brentq(excess, inside, 1) if estimate < 1 else 1.0
    return low, high


def _wins(a: np.ndarray, b: np.ndarray) -> float:
    if identical(np.concatenate([a, b])):
        return 0.5
    return float((np.sign(a[:, None] - b).mean() + 1) / 2)
