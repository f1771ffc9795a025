"""Horizons: how far along a grid of ever harder values each architecture solves a task. The sweep stops by this too."""

from collections import defaultdict

import pandas as pd

from analysis.cells import CellKey
from analysis.results import Results
from analysis.rules import rungs_reached
from analysis.tables import mean_costs
from analysis.tables.grids import name_without

COSTS = ["params", "flops_per_step"]
_COLUMNS = ["env", "arch", "key", "longest_solved", "longest_tried", "shorter_unsolved", *COSTS]


def is_solved(results: Results, cell: CellKey) -> bool | None:
    """By most of its searches, or with one search by most of its seeds. None until the runs can tell."""
    if cell not in results.cells or (span := results.ranges.get(cell[1])) is None or not span.declared:
        return None
    info, scores = results.cells[cell], results.samples.get(cell, results.ceilings.get(cell))
    if scores is None or any(results.searches[*cell, repeat].runs_left > 0 for repeat in range(info.repeats)):
        return None
    planned = max(info.repeats if results.unit(*cell) == "search" else info.test_seeds, len(scores))
    solved = int(span.solves(scores).sum())
    if 2 * solved > planned:
        return True
    return False if 2 * (len(scores) - solved) >= planned else None


def ladders(results: Results) -> dict[tuple[str, str, str], list[CellKey]]:
    """By task, architecture and key: the cells of a `horizon`, or of a grid over a task's delay, the easiest first."""
    found = defaultdict(list)
    for (arch, env), info in results.cells.items():
        if (key := info.delay_key) and key in info.env_grid and not info.is_ceiling:
            task = name_without(info.env_label or info.env_family, info.env_grid, key)
            found[task, arch, key].append((info.env_grid[key] if info.rung is None else info.rung, (arch, env)))
    return {ladder: [cell for _, cell in sorted(rungs)] for ladder, rungs in found.items()}


def longest_delays(results: Results) -> pd.DataFrame:
    """The costs are those at the horizon, or else at the first value, since a window may grow with the task."""
    rows = []
    for (task, arch, key), cells in ladders(results).items():
        outcomes = [is_solved(results, cell) for cell in cells]
        if results.cells[cells[0]].rung is not None:  # added searches can move a failure, but the rule stays
            del outcomes[rungs_reached(outcomes) :]
        elif len(cells) < 2:
            continue
        if tried := [index for index, outcome in enumerate(outcomes) if outcome is not None]:
            values = [results.cells[cell].env_grid[key] for cell in cells]
            last = max((index for index in tried if outcomes[index]), default=None)
            gaps = " ".join(str(values[index]) for index in tried if index < (last or 0) and not outcomes[index])
            costs = mean_costs(results.seeds_of(*cells[last or 0]))[COSTS]
            rows.append((task, arch, key, None if last is None else values[last], values[tried[-1]], gaps, *costs))
    return pd.DataFrame(rows, columns=_COLUMNS).convert_dtypes()
