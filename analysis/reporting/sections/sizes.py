"""How big each core must be."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from analysis import text
from analysis.findings import Findings
from analysis.findings.sizes import how_big
from analysis.plots import sizes as plots
from analysis.reporting.page import Block, Bullets, Table, paged
from analysis.tables.sizes import sizes

_DRAWN = ("size", "memory_length")


def blocks(findings: Findings) -> Iterator[Block]:
    results, found = findings.results, findings.sizes
    if not found:
        return
    yield Bullets([f"On {each.env}: " * (len(found) > 1) + line for each in found for line in how_big(findings, each)])
    for key in _DRAWN:
        varied = [each for each in found if any(len(each.by_value(core, key)) > 1 for core in each.of_core)]
        caption = f"The mean return of the best shape at each {key}. A dotted line marks solved."
        yield from paged(f"sizes_{key}", caption, varied, partial(plots.by_value, results, key))
    counted = [each for each in found if any("flops_per_step" in shape.costs for shape in each.shapes)]
    caption = "Every shape's mean return against its FLOPs. The Pareto front joins the best mean at each cost."
    yield from paged("sizes_flops", caption, counted, partial(plots.by_flops, results))

    table = sizes(found)
    shown = {
        "Environment": table.env,
        "Architecture": table.arch,
        "Setting": [f"{row.key}={row.value}" for row in table.itertuples()],
        "Parameters": [text.number(count, 0) for count in table.params],
        "FLOPs a step": [text.number(flops, 0) for flops in table.flops_per_step],
        "Runs": table.n,
        "Mean": findings.numbers(table, "mean"),
        "Enough": ["yes" if is_enough else "no" for is_enough in table.enough],
        "Basis": ["confirmed" if is_confirmed else "screened" for is_confirmed in table.confirmed],
    }
    caption = (
        "The best shape (size, window, heads, sequence length and filters) at each value that was tried. It is enough "
        f"if its mean is below the best by at most {text.percent(results.margin)} of the scale. A confirmed mean comes "
        "from test runs. A screened one comes from a few runs that were also used to choose what to try, so it is "
        "only a hint, and enters no verdict."
    )
    yield Table("sizes", caption, table, pd.DataFrame(shown), paper=("Environment", "Architecture", "Setting", "Mean"))
