"""Points in the order they were logged, made into a curve with one row for each step."""

from typing import Any

import numpy as np
import pandas as pd

CURVE_COLUMNS = ["steps", "seconds", "episodes", "return_mean", "return_last100"]
RECENT_EPISODES = 100


def points_of(**columns: Any) -> pd.DataFrame:
    points = pd.DataFrame(columns, dtype=float).reindex(columns=CURVE_COLUMNS).replace([np.inf, -np.inf], np.nan)
    return points.dropna(subset="steps").reset_index(drop=True)


def curve_of(points: pd.DataFrame, *, per_episode: bool) -> pd.DataFrame:
    """Where a restarted run logged steps again, the later rows replace all that it had logged from there on."""
    restarts = points.steps.where(points.steps.diff() < 0, np.inf)
    next_restart = restarts[::-1].cummin()[::-1].shift(-1, fill_value=np.inf)
    if not per_episode:
        # `last` skips blanks, so a row about something else never replaces the value at its step.
        return points[points.steps <= next_restart].groupby("steps", as_index=False).last()
    episodes = points[points.steps < next_restart]
    recent = episodes.return_mean.dropna().rolling(RECENT_EPISODES, min_periods=1).mean()
    by_step = episodes.assign(recent=recent).groupby("steps", as_index=False)
    return by_step.agg(
        seconds=("seconds", "last"),
        episodes=("return_mean", "count"),
        return_mean=("return_mean", "mean"),
        return_last100=("recent", "last"),
    )


def joined(first: pd.DataFrame, second: pd.DataFrame, *, per_episode: bool) -> pd.DataFrame:
    """The curve of a run that went on where `first` ends."""
    if first.empty or second.empty:
        return second if first.empty else first
    if second.seconds.min() < first.seconds.max():
        second = second.assign(seconds=second.seconds + first.seconds.max())
    both = pd.concat([first, second], ignore_index=True)
    if not per_episode:
        return curve_of(both, per_episode=False)
    episodes = both.loc[both.index.repeat(both.episodes.fillna(1).astype(int))].reset_index(drop=True)
    curve = curve_of(episodes, per_episode=True)
    # A part's own recent mean is exact once it has enough episodes. Before that it must reach into the part before.
    exact = pd.concat([first[first.steps < second.steps.min()], second[second.episodes.cumsum() >= RECENT_EPISODES]])
    own = curve.steps.map(exact.set_index("steps").return_last100)
    return curve.assign(return_last100=own.fillna(curve.return_last100))


def agree(one: pd.DataFrame, other: pd.DataFrame) -> bool:
    """Whether two curves overlap, and have the same returns wherever they do."""
    one, other = (curve.dropna(subset="return_mean") for curve in (one, other))
    low, high = max(one.steps.min(), other.steps.min()), min(one.steps.max(), other.steps.max())
    a, b = (curve.loc[curve.steps.between(low, high), ["steps", "return_mean"]].to_numpy() for curve in (one, other))
    return len(a) == len(b) > 0 and np.allclose(a, b, rtol=1e-9, atol=0)
