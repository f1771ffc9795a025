"""The one scale of an environment, from chance to the best that can be had. docs/statistics.md gives the rules."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from analysis.cells import CellInfo, RandomScore

SOLVED = 0.9  # of the way up the scale
NEAR, FAR = 0.05, 1 / 3  # two scores' distance, as a share of their size
STANDARD_ERRORS = 3

_TASK = re.compile(r"(?:(?:sweeps\.envs:)?memsweep/)?(\w+)(?:-v0)?")
# MiniGrid charges for each step. That costs a few hundredths in most of its tasks, but a tenth or more in these.
_UNKNOWN = re.compile(
    r"popgym-(Battleship|Concentration|Labyrinth|MineSweeper|\w*Pendulum|Noisy\w*CartPole(Medium|Hard))"
    r"|MiniGrid-(FourRooms|LockedRoom|MultiRoom|Playground|PutNear|WFC)"
)
_BEST = {
    "cue_corridor": 1.2,  # a straight walk of five cells, on average
    # Counting cards: the mean of |higher cards left - lower cards left| / cards left, over the deck.
    "popgym-HigherLowerEasy-v0": 0.5276,
    "popgym-HigherLowerMedium-v0": 0.5161,
    "popgym-HigherLowerHard-v0": 0.5115,
}
_POPGYM_BANDITS = {f"popgym-MultiarmedBandit{level}-v0": n for n, level in enumerate(["Easy", "Medium", "Hard"], 1)}
# By value iteration over angle and speed, for each time limit. Once the pendulum is up, further steps cost nothing.
_PENDULUM = {0: 0.0, 10: -40.4, 20: -93.8, 30: -117.5, 40: -132.0, 50: -135.6, 70: -137.4}
_BANDIT_WORK = 4_000_000  # episodes x arms x pulls, which takes a fifth of a second
_FEWEST_EPISODES = 100


class ScoreRange(NamedTuple):
    low: float
    high: float
    declared: bool  # its top is; otherwise nothing is called solved, since the best cell always would be
    least: float = -np.inf  # the declared worst return, which may be far below chance
    failure: float = np.nan  # what a diverged run scores
    low_is: str = ""  # where the low end comes from, in words
    is_narrow: bool = False  # its ends nearly coincide, so it enters no aggregate

    @property
    def width(self) -> float:
        return self.high - self.low

    @property
    def solved(self) -> float:
        """The least score that solves the task."""
        return self.low + (SOLVED - 1e-9) * self.width

    def normalise(self, scores: Any) -> Any:
        return (scores - self.low) / (self.width or 1.0)

    def solves(self, scores: Any) -> Any:
        return scores >= self.solved


def chance_error(random: RandomScore, episodes: int) -> float:
    """The standard error of the gap between random play and a policy as bad, scored on so many episodes."""
    return random.deviation * np.sqrt(1 / random.episodes + 1 / episodes)


def scale_of(cells: Mapping[str, CellInfo], runs: pd.DataFrame, episodes: int) -> ScoreRange | None:
    """From one environment's cells by architecture, and its finished and diverged runs. A diverged one has no score.

    None where there is nothing to go by. `episodes` is the number behind one score.
    """
    declared = next((info.score_range for info in cells.values() if info.score_range), None)
    random = next((info.random for info in cells.values() if info.random and not info.is_ceiling), None)
    scores = runs.score.dropna()
    if runs.empty or (scores.empty and not declared and not random):
        return None

    def best_cell(failure: float) -> float:
        units = runs.fillna({"score": failure}).groupby(["arch", "unit"]).score.mean()
        return units.groupby("arch").mean().max()

    def apart(low: float, high: float, share: float, noise: float = 0) -> bool:
        size = min(max(abs(low), abs(high)), declared[1] - declared[0] if declared else np.inf)
        return bool(high - low > max(share * size, noise))

    if random:
        low, low_is = random.mean, "a random policy"
        noise = 0 if declared else STANDARD_ERRORS * chance_error(random, episodes * runs.arch.value_counts().max())
        top = declared[1] if declared else best_cell(min([low, *scores]))
        is_narrow = not apart(low, top, NEAR, noise)
    else:
        # Without any low end, gaps are shares of the scores' size. Their own spread would make any gap look large.
        low = declared[0] if declared else min(scores.max() - scores.abs().max(), scores.min())
        by_cell, best = scores.groupby(runs.arch), best_cell(min([low, *scores]))
        means, noise = by_cell.mean(), STANDARD_ERRORS * np.median(by_cell.sem().dropna().tolist() or [0])
        floor = means[[arch for arch in means.index if cells[arch].memoryless]].min()
        if apart(floor, declared[1], NEAR) if declared else apart(floor, best, NEAR, noise):
            low, low_is, is_narrow = floor, "the memoryless floor", False
        elif apart(means.min(), best, FAR, noise):
            low, low_is, is_narrow = means.min(), "the lowest cell", False
        else:  # a floor that comes this far is next to the top
            low_is, is_narrow = "the declared low" if declared else "not known", not declared or pd.notna(floor)
    failure = min([low, *scores])
    high = max(declared[1] if declared else best_cell(failure), low)
    least = declared[0] if declared else -np.inf
    return ScoreRange(float(low), float(high), bool(declared), least, float(failure), low_is, is_narrow or high <= low)


def attainable_range(env: Mapping[str, Any], bounds: tuple[float, float]) -> tuple[float, float] | None:
    """With the best mean return as its top, for the shipped environments on which no policy reaches the bound.

    A store holds the bound, which is replaced as it is read, so that folders of any age share one scale. `env` is that
    of a run's config. None where the best is not known, since a wrong top is worse than none.
    """
    name, args = env.get("id", ""), env.get("args", {})
    name = task[1] if (task := _TASK.fullmatch(name)) else name
    if name == "bandit":
        best = _best_on_bandit(args.get("arms", 5), args.get("pulls", 10), args.get("full_state", False))
    elif level := _POPGYM_BANDITS.get(name):
        wins = _best_on_bandit(10 * level, 200 * level)
        best = wins and 2 * wins / (200 * level) - 1
    elif name == "stateless_pendulum":
        best = float(np.interp(args.get("length", 200), list(_PENDULUM), list(_PENDULUM.values())))
    else:
        best = None if _UNKNOWN.match(name) else _BEST.get(name, bounds[1])
    return None if best is None else (bounds[0], best)


@cache
def _best_on_bandit(arms: int, pulls: int, sees_chances: bool = False) -> float | None:
    """What a player earns who adds to each arm's posterior mean a bonus for doubt, which shrinks as pulls run out.

    That is as much as the Gittins index earns in Duan et al. (2016).
    """
    of_best_arm, episodes = pulls * arms / (arms + 1), min(_BANDIT_WORK // (arms * pulls), 100_000)
    if sees_chances or episodes < _FEWEST_EPISODES:
        return of_best_arm if sees_chances else None
    rng, rows = np.random.default_rng(0), np.arange(episodes)
    chances = rng.random((episodes, arms))
    wins, tries, regret = np.ones_like(chances), np.full_like(chances, 2), pulls * chances.max(axis=1)
    for left in reversed(range(pulls)):
        mean = wins / tries
        arm = (mean + np.sqrt(mean * (1 - mean) / (tries + 1) * np.log1p(left / tries) / 2)).argmax(axis=1)
        wins[rows, arm] += rng.random(episodes) < chances[rows, arm]
        tries[rows, arm] += 1
        regret -= chances[rows, arm]
    return of_best_arm - float(regret.mean())
