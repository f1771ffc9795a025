"""Progress records from the training episodes that ended on the host."""

import math
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

from sweeps.engines.protocol import Diagnostics, Progress
from sweeps.envs.vector import Episode

RECENT_EPISODES = 100


class Ended(NamedTuple):
    """The episodes that ended in one iteration."""

    returns: Sequence[float]  # in the order they ended
    steps: float  # the sum of their lengths


class ReturnLog:
    def __init__(self, recent: Iterable[float] = ()) -> None:
        self._recent = deque(map(float, recent), maxlen=RECENT_EPISODES)

    @property
    def recent(self) -> list[float]:
        """The last 100 returns, oldest first."""
        return list(self._recent)

    def counted(self, point: Progress, ended: Ended) -> Progress:
        """`point`, with what these episodes add to it."""
        self._recent.extend(ended.returns)
        count = len(ended.returns)
        return replace(
            point,
            episodes=count,
            return_mean=fmean(ended.returns) if count else None,
            return_last100=fmean(self._recent) if self._recent else None,
            episode_length=ended.steps / count if count else None,
        )

    def progress(self, steps: int, seconds: float, ended: Ended, diagnostics: Diagnostics) -> Progress:
        known = (x if math.isfinite(x) else None for x in diagnostics)
        return self.counted(Progress(steps, seconds, 0, None, None, *known), ended)


def ended_on_host(episodes: Sequence[Episode]) -> Ended:
    return Ended([episode.raw_return for episode in episodes], sum(episode.length for episode in episodes))
