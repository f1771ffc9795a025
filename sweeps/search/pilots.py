"""How many steps a run takes on one environment: enough for the curves to level off, if the clock allows so many."""

import json
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from analysis.store import StoredRun
from sweeps.estimate import RUN_SECONDS

FIRST_STEPS, MOST_STEPS = 32_000, 5_000_000
LEAST_GROWTH, MOST_GROWTH = 2, 12  # from one pilot to the next
ABOUT_EQUAL = 1.4  # a last pilot within this ratio of the steps keeps its own, and so counts in the screen
PARTS, LEVEL_BY = 16, 0.6  # a curve has levelled off if it gets to its final level within this share of its parts
HEADROOM = 3  # for slower seeds, smaller networks, and a learning rate that falls sooner
SLOWER_CORES = 2  # get at most this many times the steps that the best core needs
TRAINING_SHARE = 0.6  # of the time; the rest goes on compiling and evaluating
RUNS_IN_SCREEN, FEWEST_ROUNDS = 4, 6  # of each cell, where time is short


class Pilot(NamedTuple):
    score: float
    curve: Sequence[tuple[int, float | None]]


def step_seconds(run: StoredRun) -> float:
    """Of its worker, which also computed any empty places of its pack."""
    return json.loads(run.machine or "{}").get("pack", 1) * (run.seconds or 0) / max(run.steps, 1)


def affordable_steps(step_seconds: Sequence[float], confirmed: int, seconds: float, workers: int) -> float:
    """The steps at which a short screen of all cells, and then the fewest rounds of the slowest, just fit."""
    slowest = sorted(step_seconds, reverse=True)
    shared_out = (RUNS_IN_SCREEN * sum(slowest) + FEWEST_ROUNDS * sum(slowest[:confirmed])) / workers
    one_after_another = 2 * RUNS_IN_SCREEN * slowest[0]  # however many workers there are
    steps = TRAINING_SHARE * seconds / max(shared_out, one_after_another, 1e-9)
    return min(max(steps, RUN_SECONDS / max(slowest[0], 1e-9)), MOST_STEPS)  # a shorter run would save little


def wanted_steps(cores: Sequence[Pilot], least_of_use: float, top: float, margin: float) -> float:
    """Infinite if these pilots were too short to tell.

    Curves often rest at what needs no memory before they rise again, so only a score from `least_of_use` up counts as
    a level.
    """

    def needs(pilot: Pilot) -> float:
        share = _share_to_level(pilot.curve, margin)
        is_level = pilot.score >= top - margin or (pilot.score >= least_of_use and share <= LEVEL_BY)
        return HEADROOM * share * pilot.curve[-1][0] if is_level and pilot.curve else math.inf

    best = max(pilot.score for pilot in cores)
    of_best = min(needs(pilot) for pilot in cores if pilot.score >= best - margin)
    return max(min(max(map(needs, cores)), SLOWER_CORES * of_best), FIRST_STEPS / 2)


def rounded(steps: float, least: int) -> int:
    """To two digits."""
    return max(int(float(f"{steps:.2g}")), least)


def _share_to_level(curve: Sequence[tuple[int, float | None]], margin: float) -> float:
    """Of its steps, before its returns first came within `margin` of those of its last quarter."""
    points = np.array([point for point in curve if point[1] is not None], float)
    if len(points) < 4:
        return 1
    parts = np.array_split(points, min(PARTS, len(points)))
    final = points[-len(points) // 4 :, 1].mean()
    return next((part[-1, 0] for part in parts if part[:, 1].mean() >= final - margin), points[-1, 0]) / curve[-1][0]
