"""The order of many architectures, those that cannot be told apart, and score against cost."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from analysis import text
from analysis.findings import Findings
from analysis.findings.ranking import possible_ranks, ranking
from analysis.plots import across
from analysis.reporting.page import Block, Plot, Table


def blocks(findings: Findings) -> Iterator[Block]:
    results, table = findings.results, ranking(findings)
    if table.empty:
        return
    caption = (
        f"Across {len(results.shared_envs)} environments, with 95% intervals. An architecture may have any rank that "
        "the verdicts do not rule out. Other environments or a larger budget may give another order."
    )
    yield Plot("ranking", caption, partial(across.ranks, results, table))
    shown = {
        "Rank": [str(rank) for rank in table["rank"]],
        "Architecture": table.arch,
        "Score": [text.score(score, 2) for score in table.score],
        "95% interval": [text.score_interval(row.low, row.high, 2) for row in table.itertuples()],
        "Possible ranks": list(map(possible_ranks, table.best_rank, table.worst_rank)),
        "Groups": table.groups,
        "Parameters": [text.number(count, 0) for count in table.params],
        "FLOPs a step": [text.number(flops, 0) for flops in table.flops_per_step],
        "Time (s)": [text.number(seconds, 1) for seconds in table.seconds],
    }
    caption = "By mean normalised score. Architectures that share a letter cannot be told apart."
    yield Table("ranking", caption, table, pd.DataFrame(shown), ("Rank", "Architecture", "Score", "Possible ranks"))
    # A floor is so much cheaper that it would squeeze the cores into a corner.
    cores = table[[not results.cells[arch, results.shared_envs[0]].memoryless for arch in table.arch]]
    if costs := [cost for cost in ("flops_per_step", "seconds") if len(cores) and (cores[cost] > 0).all()]:
        caption = "Score against the mean cost of a test run, for the memory cores, with their Pareto front."
        if "seconds" in costs and results.seeds.store.nunique() > 1:
            caption += " The times come from several folders, and compare only if one machine made them all."
        yield Plot("ranking_cost", caption, partial(across.ranks_against_cost, results, cores, costs))
