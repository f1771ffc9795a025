"""Turn the returns of finished training episodes into progress records."""

from collections import deque
from collections.abc import Iterable
from statistics import fmean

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
