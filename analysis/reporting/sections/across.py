"""Aggregates, performance profiles and probability of improvement."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from analysis import tables, text
from analysis.findings import Findings
from analysis.plots.across import METRIC_NAMES, MOST_BANDS, MOST_ROWS, aggregates, improvement, profiles
from analysis.reporting.page import Block, Paragraph, Plot, Table
from analysis.results import ALL


def blocks(findings: Findings) -> Iterator[Block]:
    results = findings.results
    if not results.cells:
        return
    envs, tasks = tables.shared_tasks(results)
    table = tables.aggregate(results)
    if not envs:
        yield Table("aggregate", "", table)
        return
    scope = f"Scores are normalised to 0 and 1 at the ends of each scale, on {text.listing(envs, most=6)}."
    if left_out := [env for env in results.envs if env not in envs]:
        scope += f" Left out, because they lack a scale or some architecture's score: {text.listing(left_out)}."
    if results.searched_once:
        scope += " Each name stands for the configurations that one search chose, and not for its architecture."
    yield Paragraph(scope)
    caption = (
        "The aggregates of Agarwal et al. (2021), with 95% intervals that allow for outcomes too rare to have been "
        f"seen. A lower optimality gap is better. One {findings.unit} gives no interval."
    )
    yield Plot("aggregate", caption, partial(aggregates, results))
    shown = {"Architecture": list(tasks)}
    for metric, name in METRIC_NAMES.items():
        rows = table[table.metric == metric].itertuples()
        shown[name] = [f"{text.score(row.value, 3)} {text.score_interval(row.low, row.high, 3)}" for row in rows]
    paper = ("Architecture", "IQM", "Mean")
    yield Table("aggregate", "Aggregates of normalised scores, with 95% intervals.", table, pd.DataFrame(shown), paper)
    bands = ", with pointwise 95% bands" if len(tasks) <= MOST_BANDS else ""
    yield Plot("profiles", f"Performance profiles{bands}. Higher is better.", partial(profiles, results))
    if count := int((findings.pairs.env == ALL).sum()):
        intervals = (
            ", with its 95% interval"
            if count <= MOST_ROWS
            else ". Its intervals are in the table of verdicts. Blank pairs were not compared"
        )
        caption = f"The chance that one {findings.unit} beats another on a random shared environment{intervals}."
        yield Plot("improvement", caption, partial(improvement, results))
