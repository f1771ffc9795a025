"""Turn the returns of finished training episodes into progress records."""

from collections import deque
from collections.abc import Iterable
from statistics import fmean

import numpy as np

from sweeps.engines.protocol import Progress


class ReturnLog:
    def __init__(self, recent: Iterable[float] = ()) -> None:
        self._recent = deque(map(float, recent), maxlen=100)

    @property
    def recent(self) -> list[float]:
        """The last 100 returns, oldest first."""
        return list(self._recent)

    def progress(self, steps: int, seconds: float, returns: Iterable[float], replay_error: float | None) -> Progress:
        """`returns` are those of the episodes that ended in this iteration, in the order they ended."""
        ended = list(map(float, returns))
        self._recent.extend(ended)
        return Progress(
            steps=steps,
            seconds=seconds,
            episodes=len(ended),
            return_mean=fmean(ended) if ended else None,
            return_last100=fmean(self._recent) if self._recent else None,
            replay_error=None if replay_error is None else float(replay_error),
        )


def ended_returns(
    reward: np.ndarray, ended: np.ndarray, open_returns: np.ndarray
) -> tuple[list[list[float]], np.ndarray]:
    """From `[runs, T, B]`: the returns of each run's episodes, in order of ending, and those of the unfinished ones."""
    so_far = np.empty(reward.shape)
    for t in range(reward.shape[1]):
        so_far[:, t] = open_returns + reward[:, t]
        open_returns = np.where(ended[:, t], 0.0, so_far[:, t])
    return [own[is_end].tolist() for own, is_end in zip(so_far, ended, strict=True)], open_returns
