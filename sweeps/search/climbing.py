"""`horizon`: each architecture goes up a grid of ever harder values, and stops at its second failure.

A cell joins the sweep once it will be needed however the unfinished ones below it end. So no run is wasted, and the
order in which runs end changes nothing.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from analysis.cells import CellKey
from analysis.errors import InputError
from analysis.rules import rungs_reached
from sweeps.search.options import LaunchOptions
from sweeps.space import Cell, Space


def reached(space: Space, begun: Container[CellKey], outcomes: Mapping[CellKey, bool | None] | None = None) -> Space:
    """Without the cells that need not be tried yet. One that has `begun` stays, whatever has happened below it."""
    ladders: dict[tuple[str, ...], list[Cell]] = defaultdict(list)
    for cell in (cell for cell in space.cells if cell.info.rung is not None):
        others = {key: value for key, value in cell.info.env_grid.items() if key != cell.info.delay_key}
        ladders[cell.arch, cell.info.env_family, str(others)].append(cell)
    beyond = set()
    for cells in ladders.values():
        count = rungs_reached([(outcomes or {}).get(cell.key) for cell in cells])
        beyond |= {cell.key for cell in cells[count:] if cell.key not in begun}
    return replace(space, cells=tuple(cell for cell in space.cells if cell.key not in beyond))


def outcomes_in(folder: Path, cells: Iterable[CellKey]) -> dict[CellKey, bool | None]:
    """As the report will judge them."""
    from analysis.loading import read_results  # slow to import
    from analysis.tables.horizons import is_solved

    results = read_results(folder, curves=False)
    return {cell: is_solved(results, cell) for cell in cells}


def refuse_a_deadline(space: Space, options: LaunchOptions) -> None:
    if space.climbs and options.minutes:
        raise InputError(
            "--minutes cannot go with `horizon`, which needs every search of one value before the next. "
            "Leave it out, and stop the sweep with Ctrl-C; the same command resumes it."
        )
