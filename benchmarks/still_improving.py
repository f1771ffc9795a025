"""How well `still_improving` predicts that a cell gains over 5% of its scale if it trains four times as long.

python benchmarks/still_improving.py [--cells first|second|kept_aside]    # exits with 1 under 75% precision or recall
"""

import argparse
import sys
from itertools import cycle, product

import numpy as np
from training import Trained, train_all

from analysis.diagnosis import WORTHWHILE, is_still_improving, summarise
from analysis.scale import ScoreRange, attainable_range
from sweeps.space import Cell, load_space

LEAST = 0.75
# The rule was fitted to the first two sets.
TASKS = {
    "first": [
        ("repeat_previous", {"delay": 3}),
        ("repeat_first", {"length": 20}),
        ("repeat_after_me", {"delay": 4}),
        ("tmaze", {"length": 6}),
        ("memory_chain", {"length": 6}),
        ("stateless_cartpole", {}),
        ("stateless_pendulum", {}),
        ("cue_corridor", {}),
    ],
    "second": [
        ("repeat_previous", {"delay": 2}),
        ("repeat_previous", {"delay": 5}),
        ("repeat_first", {"length": 12}),
        ("repeat_after_me", {"delay": 2}),
        ("repeat_after_me", {"delay": 6}),
        ("tmaze", {"length": 4}),
        ("memory_chain", {"length": 4, "bits": 2}),
        ("memory_chain", {"length": 9}),
        ("stateless_cartpole", {"length": 100}),
        ("stateless_pendulum", {"length": 100}),
    ],
    "kept_aside": [
        ("repeat_previous", {"delay": 1}),
        ("repeat_previous", {"delay": 4}),
        ("repeat_first", {"length": 8}),
        ("repeat_first", {"length": 30}),
        ("repeat_after_me", {"delay": 3}),
        ("tmaze", {"length": 8}),
        ("memory_chain", {"length": 5, "bits": 3}),
        ("memory_chain", {"length": 12}),
        ("stateless_cartpole", {"length": 150}),
        ("stateless_pendulum", {"length": 60}),
    ],
}
CORES = {"first": ["lstm", "gru"], "second": ["lstm", "mingru"], "kept_aside": ["gru", "lru"]}
SEEDS = {"first": (0, 1, 2), "second": (100, 101, 102), "kept_aside": (200, 201, 202)}
STEPS = (30_000, 50_000, 80_000)


def make_cells(which: str) -> list[Cell]:
    """Each task and core, with and without the preset. The budgets take turns."""
    found, budgets = [], cycle(STEPS)
    for core, preset in product(CORES[which], [None, "auto"]):
        envs = [
            {"id": task, "name": f"{task} {args}", "args": args, "steps": next(budgets)} for task, args in TASKS[which]
        ]
        found += load_space({"preset": preset, "search": {"trials": 1}, "envs": envs, "archs": [core]}).cells
    return found


def judge(cell: Cell, short: list[Trained], long: list[Trained]) -> tuple[bool, float]:
    """The prediction, and the gain as a share of the scale."""
    _, top = attainable_range(cell.config({}).env.model_dump(), cell.info.score_range)
    span = ScoreRange(cell.info.random.mean, top, declared=True)
    points = (
        np.array([(p.steps, p.return_mean, p.episodes) for p in run.curve], float).T for run in short if run.curve
    )
    curves = [curve for columns in points if (curve := summarise(*columns))]
    before, after = (np.nan_to_num([run.score for run in runs], nan=span.low).mean() for runs in (short, long))
    return is_still_improving(curves, before, span), (after - before) / span.width


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cells", choices=TASKS, default="kept_aside")
    which = parser.parse_args().cells
    cells = make_cells(which)
    pairs = [[cell.config({}).model_copy(update={"steps": n * cell.info.steps}) for n in (1, 4)] for cell in cells]
    outcomes = []
    for cell, runs in zip(cells, train_all(pairs, SEEDS[which]), strict=True):
        predicted, gain = judge(cell, *runs)
        outcomes.append((predicted, gain > WORTHWHILE))
        print(
            f"{cell.arch} on {cell.env}, {cell.info.steps:,} steps: predicted {predicted}, gained {gain:.0%}",
            flush=True,
        )
    predicted, gained = np.array(outcomes).T
    precision, recall = gained[predicted].mean(), predicted[gained].mean()
    print(f"{gained.sum()} of {len(cells)} cells gained. Precision {precision:.0%}, recall {recall:.0%}.")
    return int(min(precision, recall) < LEAST)


if __name__ == "__main__":
    sys.exit(main())
