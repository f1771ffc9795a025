"""Turn finished training episodes into progress records."""

import math
from collections import deque
from collections.abc import Iterable, Sequence
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

import numpy as np

from sweeps.engines.protocol import Diagnostics, Progress
from sweeps.envs.vector import Episode


class Ended(NamedTuple):
    """The episodes that ended in one iteration."""

    returns: Sequence[float]  # in the order they ended
    steps: float  # the sum of their lengths


class Unfinished(NamedTuple):
    """Each copy's current episode so far."""

    returns: np.ndarray
    lengths: np.ndarray

    def of_run(self, place: int) -> "Unfinished":
        return Unfinished(self.returns[place], self.lengths[place])


class ReturnLog:
    def __init__(self, recent: Iterable[float] = ()) -> None:
        self._recent = deque(map(float, recent), maxlen=100)

    @property
    def recent(self) -> list[float]:
        """The last 100 returns, oldest first."""
        return list(self._recent)

    def progress(self, steps: int, seconds: float, ended: Ended, diagnostics: Diagnostics) -> Progress:
        self._recent.extend(ended.returns)
        count = len(ended.returns)
        means = fmean(ended.returns) if count else None, fmean(self._recent) if self._recent else None
        others = (*diagnostics, ended.steps / count if count else math.nan)
        return Progress(steps, seconds, count, *means, *(x if math.isfinite(x) else None for x in others))


class DiscountedReturns:
    """The discounted return of each copy's latest finished episode, which is 0 before its first."""

    def __init__(self, copies: int, gamma: float) -> None:
        self.gamma = gamma
        self.state = np.zeros((3, copies))  # that return, and the current episode's return and steps

    def follow(self, reward: np.ndarray, ended: np.ndarray) -> float:
        """Its mean over the copies and the steps of a rollout, `[T, B]`."""
        latest, current, steps = self.state
        total = 0.0
        for reward_t, ended_t in zip(reward, ended, strict=True):
            current += self.gamma**steps * reward_t
            steps += 1
            latest[ended_t] = current[ended_t]
            current[ended_t] = steps[ended_t] = 0
            total += latest.sum()
        return total / reward.size

    def restore(self, state: np.ndarray, starts_again: bool) -> None:
        self.state = state
        if starts_again:
            self.state[1:] = 0


def ended_episodes(reward: np.ndarray, ended: np.ndarray, before: Unfinished) -> tuple[list[Ended], Unfinished]:
    """For each run, from rollouts of `[runs, T, B]`."""
    returns, lengths = np.array(before, float)
    runs, finished = [], []
    for rewards, ends in zip(reward.swapaxes(0, 1), ended.swapaxes(0, 1), strict=True):
        returns += rewards
        lengths += 1
        ending = np.divmod(np.flatnonzero(ends), ends.shape[1])
        runs.append(ending[0])
        finished.append((returns[ending], lengths[ending]))
        returns[ending] = lengths[ending] = 0
    run = np.concatenate(runs)
    all_returns, all_lengths = np.concatenate(finished, axis=1)
    in_order = all_returns[np.argsort(run, kind="stable")].tolist()
    edges = pairwise([0, *np.bincount(run, minlength=len(reward)).cumsum().tolist()])
    steps = np.bincount(run, all_lengths, len(reward)).tolist()
    by_run = [Ended(in_order[start:end], total) for (start, end), total in zip(edges, steps, strict=True)]
    return by_run, Unfinished(returns, lengths)


def ended_on_host(episodes: Sequence[Episode]) -> Ended:
    return Ended([episode.raw_return for episode in episodes], sum(episode.length for episode in episodes))
