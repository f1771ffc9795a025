"""Learning curves against steps and against training time."""

from collections.abc import Iterator
from functools import partial

from analysis.findings import Findings
from analysis.plots.curves import envs_with_curves, learning_curves
from analysis.reporting.page import Block, paged

_AGAINST = {"steps": "environment steps", "seconds": "training time, without compiling and evaluating"}


def blocks(findings: Findings) -> Iterator[Block]:
    results = findings.results
    notes = [
        f"The mean and Student's 95% interval, with each {findings.unit} counted once, where all test runs have data."
    ]
    if results.curves.return_last100.notna().any():
        notes.append("Smoothed for display: each point is the mean of a run's last 100 episodes.")
    if (results.seeds.source == "imported").any():
        notes.append("Imported curves and times are as logged, monitor files aside.")
    if (results.seeds.status == "diverged").any():
        notes.append("A line that ends in a cross is a diverged seed, which is not in the mean.")
    notes.append("A thin line is a single seed that ran on beyond the others.")
    for x, against in _AGAINST.items():
        caption = " ".join([f"Training return against {against}.", *notes])
        yield from paged(f"curves_{x}", caption, envs_with_curves(results, x), partial(learning_curves, results, x=x))
