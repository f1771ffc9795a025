"""Score against parameters and against training time."""

from collections.abc import Iterator
from functools import partial

from analysis.plots import per_task
from analysis.reporting.findings import Findings, paged
from analysis.reporting.page import Block

_COSTS = {"params": "the whole network's parameters", "seconds": "a test run's mean training time"}


def blocks(findings: Findings) -> Iterator[Block]:
    for x, cost in _COSTS.items():
        known = per_task.costed(findings.scores, x)
        panels = [(env, rows) for env, rows in known.groupby("env", sort=False) if len(rows) > 1]
        caption = f"Mean test return and its 95% interval against {cost}. The front is the best mean at each cost."
        yield from paged(f"cost_{x}", caption, panels, partial(per_task.trade_offs, findings.results, x=x))
