"""What each cell cost, and its score against that."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from analysis import text
from analysis.findings import Findings
from analysis.plots import per_task
from analysis.reporting.page import Block, Table, paged

_COSTS = {
    "params": "the whole network's parameters",
    "flops_per_step": "the FLOPs of a training step",
    "seconds": "a test run's mean training time",
}
_COLUMNS = ["env", "arch", "params", "flops_per_step", "seconds", "seconds_low", "seconds_high", "shortcuts"]


def blocks(findings: Findings) -> Iterator[Block]:
    table = findings.scores.loc[findings.scores[["params", "seconds"]].notna().any(axis=1), _COLUMNS]
    if len(table):
        yield _costs(table)
    for x, cost in _COSTS.items():
        known = per_task.costed(findings.scores, x)
        panels = [(env, rows) for env, rows in known.groupby("env", sort=False) if len(rows) > 1]
        caption = f"Mean test return and its 95% interval against {cost}. The Pareto front joins the best at each cost."
        yield from paged(f"cost_{x}", caption, panels, partial(per_task.trade_offs, findings.results, x=x))


def _costs(table: pd.DataFrame) -> Table:
    shown = {
        "Environment": table.env,
        "Architecture": table.arch,
        "Parameters": [text.number(count, 0) for count in table.params],
        "FLOPs a step": [text.number(flops, 0) for flops in table.flops_per_step],
        "Time (s)": [text.number(seconds, 1) for seconds in table.seconds],
        "95% interval": [text.interval(row.seconds_low, row.seconds_high, 1) for row in table.itertuples()],
        "CPU shortcuts": [_shortcuts(row.shortcuts, row.flops_per_step) for row in table.itertuples()],
    }
    caption = (
        "The cost of a test run. FLOPs count the plain network's matrix products in acting and learning, for each "
        "environment step. Training time also depends on CPU shortcuts, which some cores have and others lack; "
        "--plain turns them off."
    )
    return Table("costs", caption, table, pd.DataFrame(shown), paper=tuple(shown)[:5])


def _shortcuts(names: str, flops: float) -> str:
    """The two are recorded together."""
    return text.ABSENT if pd.isna(flops) else ", ".join(names.split()) or "none"
