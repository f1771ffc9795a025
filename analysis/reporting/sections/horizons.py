"""How long a memory each architecture learnt, and at what cost."""

from collections.abc import Iterator
from functools import partial

from analysis.findings import Findings, horizons
from analysis.plots.horizons import against_cost
from analysis.reporting.page import Block, Plot, Table


def blocks(findings: Findings) -> Iterator[Block]:
    results, table = findings.results, findings.horizons
    if table.empty:
        return
    yield Table("longest_delay", horizons.RULE, table, horizons.by_architecture(results, table))
    # A floor is so much cheaper that it would squeeze the cores into a corner.
    floors = [arch for (arch, _), info in results.cells.items() if info.memoryless]
    cores = table.assign(height=horizons.heights(results, table))[~table.arch.isin(floors)]
    if len(cores := cores.dropna(subset="flops_per_step")):
        caption = (
            "Each memory core's horizon against its cost there. Equal horizons are drawn slightly apart, "
            "and the front is the best horizon at each cost."
        )
        yield Plot("horizon_cost", caption, partial(against_cost, results, cores, horizons.steps_up(results)))
