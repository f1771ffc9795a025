"""Cells that differ only in gridded keys, gathered so that a score can be drawn against those keys."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from analysis.cells import CellKey
from analysis.results import Results
from analysis.text import setting

Lines = dict[str, dict[str, list[tuple[Any, CellKey]]]]  # panel -> line -> (the key's value, cell)


class Heatmap(NamedTuple):
    family: str
    env: str
    keys: tuple[str, str]  # rows, columns
    cells: dict[tuple[str, str], CellKey]


def name_without(family: str, grid: Mapping[str, Any], *keys: str) -> str:
    rest = ",".join(f"{key}={setting(value)}" for key, value in grid.items() if key not in keys)
    return f"{family}[{rest}]" if rest else family


def env_lines(results: Results, *, delays: bool) -> dict[str, Lines]:
    """For each gridded environment key, a line per architecture: either the tasks' delays or all the other keys."""
    found: dict[str, Lines] = {}
    for arch, env in results.samples:
        info = results.cells[arch, env]
        for key, value in info.env_grid.items():
            if (key == info.delay_key) == delays:
                panel = found.setdefault(key, {}).setdefault(
                    name_without(info.env_label or info.env_family, info.env_grid, key), {}
                )
                panel.setdefault(arch, []).append((value, (arch, env)))
    return _with_two_points(found)


def arch_lines(results: Results) -> dict[str, Lines]:
    """For each key that is an architecture's only gridded one, a line per such architecture."""
    found: dict[str, Lines] = {}
    for arch, env in results.samples:
        info = results.cells[arch, env]
        if len(info.arch_grid) == 1:
            ((key, value),) = info.arch_grid.items()
            panel = found.setdefault(key, {}).setdefault(env, {})
            panel.setdefault(info.arch_label or info.arch_family, []).append((value, (arch, env)))
    return _with_two_points(found)


def heatmaps(results: Results) -> list[Heatmap]:
    """Over an architecture's first two gridded keys, for each environment and each value of any further keys."""
    found: dict[tuple[str, str], Heatmap] = {}
    for (arch, env), info in results.cells.items():
        if len(info.arch_grid) > 1:
            row, column, *_ = info.arch_grid
            family = name_without(info.arch_label or info.arch_family, info.arch_grid, row, column)
            heatmap = found.setdefault((family, env), Heatmap(family, env, (row, column), {}))
            heatmap.cells[setting(info.arch_grid[row]), setting(info.arch_grid[column])] = (arch, env)
    return [heatmap for heatmap in found.values() if any(cell in results.samples for cell in heatmap.cells.values())]


def _with_two_points(found: dict[str, Lines]) -> dict[str, Lines]:
    kept = {
        key: {title: lines for title, lines in panels.items() if max(map(len, lines.values())) > 1}
        for key, panels in found.items()
    }
    return {key: panels for key, panels in kept.items() if panels}
