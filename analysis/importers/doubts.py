"""Warnings about runs that count as seeds of one cell, but may not be."""

from collections import Counter, defaultdict

from analysis.importers.continuing import starts_late
from analysis.importers.logs import LoggedRun, Warn

_GIVEN_UP = 0.1  # of the steps of the cell's longest run


def warn_of_odd_seeds(runs: list[LoggedRun], warn: Warn) -> None:
    cells = defaultdict(list)
    for run in runs:
        cells[f"{run.arch} on {run.env}"].append(run)
    for cell, fellows in cells.items():
        longest = max(run.steps for run in fellows)
        earliest = min(fellows, key=lambda run: run.curve.steps.iloc[0])
        for run in fellows:
            log = f"{run.path} ({run.identity})" if run.named_seed else run.path
            if run.per_episode and run.curve.episodes.sum() == 1:
                warn(f"{log} holds a single episode, but counts as a whole run of {cell}. Leave it out if given up.")
            elif run.steps < _GIVEN_UP * longest:
                warn(
                    f"{log} ends at {run.steps:,} of {longest:,} steps, but counts as a whole run of {cell}. "
                    "Leave it out if it was given up."
                )
            if len(run.curve) > 1 and not run.per_episode and not run.named_seed and starts_late(run, earliest):
                warn(
                    f"{log} starts at step {run.curve.steps.iloc[0]:,}, but not where another run ends, so it counts "
                    f"as a seed of {cell}. If it resumes one from a checkpoint, leave the earlier part out."
                )
        seeds = Counter(seed for seed, _ in {(run.seed, run.identity) for run in fellows} if seed is not None)
        for seed, count in seeds.items():
            if count > 1:
                warn(f"{count} runs of {cell} have the seed {seed}, so they may not be independent. All of them count.")
