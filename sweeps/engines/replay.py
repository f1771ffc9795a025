"""Fails a run whose training does not see what its acting saw.

The limits lie above the largest errors of correct code. In runs of up to 40k steps at size 32, on a CPU, those were
2.9e-5 in float32 and 0.088 in bfloat16 at a learning rate of 0.003, and 7.8e-4 and 0.17 at one of 0.1.
"""

from collections.abc import Callable

import numpy as np

LIMITS = {"float32": 0.01, "bfloat16": 0.25}  # of `replay_error`
NUDGES = {"float32": 1e-6, "bfloat16": 2**-8}  # a relative change of the weights that stands for rounding
MARGIN = 10


class ReplayMismatch(Exception):
    """The network gave an action one probability when acting and another when training."""


def check_replay(error: float, precision: str, rounding: Callable[[float], float]) -> None:
    """`rounding(nudge)` is how far a nudge of the weights moves a log-probability. It is asked only above the limit.

    A narrow Gaussian, a chaotic memory or exploded weights magnify rounding without bound. Such a run keeps its score,
    or diverges.
    """
    limit = LIMITS[precision]
    if error > limit and rounding(NUDGES[precision]) < min(limit, error / MARGIN):
        raise ReplayMismatch(
            f"replay_error is {error:.2g}, far above the rounding of {precision}: an action has another probability in "
            "training than it had when it was taken. The core or the encoder must give the same outputs one step at a "
            "time as on a whole sequence, whatever else is in the batch."
        )


def moved_by_nudge(log_probs: Callable[[np.ndarray], np.ndarray], weights: np.ndarray, nudge: float) -> float:
    """The largest change of `log_probs(weights)`. Both directions are tried, so that a near tie tips in one of them."""
    change = nudge * weights * np.random.default_rng(0).standard_normal(weights.shape, np.float32)
    before, *after = (np.asarray(log_probs(each)) for each in (weights, weights + change, weights - change))
    return float(np.abs(np.stack(after) - before).max())
