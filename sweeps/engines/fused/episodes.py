"""Counting a run's training episodes on the device."""

from typing import NamedTuple

import numpy as np
from keras import ops

from archs.backend import Tensor, jit, scan
from sweeps.engines.returns import RECENT_EPISODES


class EpisodeTally(NamedTuple):
    returns: Tensor  # [B], of each copy's current episode so far
    lengths: Tensor
    recent: Tensor  # the latest returns, oldest first, after a NaN for each that there has not yet been
    discounted: Tensor  # [3, B]: the latest finished episode's discounted return, the current one's, and its steps

    @classmethod
    def empty(cls, copies: int) -> "EpisodeTally":
        zeros = np.zeros(copies, np.float32)
        return cls(zeros, zeros, np.full(RECENT_EPISODES, np.nan, np.float32), np.stack([zeros] * 3))


class Counts(NamedTuple):
    """Of the episodes that ended in one rollout. A mean of none is NaN."""

    episodes: Tensor
    return_mean: Tensor
    return_last100: Tensor
    episode_length: Tensor


@jit
def _sums_by_episode(start: Tensor, added: Tensor, ended: Tensor) -> tuple[Tensor, tuple[Tensor, ...]]:
    """Those of the unfinished episodes, and at each step that of the episode that it ends, or else 0."""

    def step(before: Tensor, inputs: tuple[Tensor, Tensor]) -> tuple[Tensor, tuple[Tensor]]:
        so_far = before + inputs[0]
        return ops.where(inputs[1], 0.0, so_far), (ops.where(inputs[1], so_far, 0.0),)

    return scan(step, start, (added, ended))


def count_episodes(tally: EpisodeTally, reward: Tensor, ended: Tensor) -> tuple[EpisodeTally, Counts]:
    """`reward` and `ended` are `[T, B]`."""
    added = ops.stack([reward, ops.ones_like(reward)], 1)
    unfinished, (finished,) = _sums_by_episode(ops.stack([tally.returns, tally.lengths]), added, ended)
    episodes = ops.sum(ops.cast(ended, "float32"))
    mean_return, mean_length = ops.unstack(ops.sum(finished, (0, 2)) / episodes)

    returns = ops.concatenate([tally.recent, ops.ravel(ops.where(ended, finished[:, 0], np.nan))])
    order = ops.where(ops.isnan(returns), -1.0, np.arange(returns.shape[0], dtype="float32"))
    recent = ops.take(returns, ops.flip(ops.top_k(order, RECENT_EPISODES)[1], 0), axis=0)
    is_known = ~ops.isnan(recent)
    mean_recent = ops.sum(ops.where(is_known, recent, 0.0)) / ops.sum(ops.cast(is_known, "float32"))
    counts = Counts(episodes, mean_return, mean_recent, mean_length)
    return tally._replace(returns=unfinished[0], lengths=unfinished[1], recent=recent), counts


@jit
def discounted_return(tally: EpisodeTally, reward: Tensor, ended: Tensor, gamma: Tensor) -> tuple[EpisodeTally, Tensor]:
    """The mean, over a rollout, of that of each copy's latest finished episode, which is 0 before its first."""

    def step(state: Tensor, inputs: tuple[Tensor, Tensor]) -> tuple[Tensor, tuple[Tensor]]:
        (latest, current, steps), (reward_t, ended_t) = ops.unstack(state), inputs
        current, zeros = current + gamma**steps * reward_t, ops.zeros_like(steps)
        state = ops.where(ended_t, ops.stack([current, zeros, zeros]), ops.stack([latest, current, steps + 1]))
        return state, (state[0],)

    discounted, (latest,) = scan(step, tally.discounted, (reward, ended))
    return tally._replace(discounted=discounted), ops.mean(latest)
