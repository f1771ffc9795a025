"""The horizons in words: one table for the page and the terminal, and whom to try on each task."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from analysis import text
from analysis.findings import Findings
from analysis.results import Results
from analysis.tables.horizons import ladders

RULE = (
    "A horizon is the hardest value that most searches solved, at this budget. A + means that nothing harder was tried."
)


def steps_up(results: Results) -> dict[str, list[Any]]:
    """Each task's values, the easiest first."""
    found: dict[str, dict[Any, Any]] = {}
    for (task, _, key), cells in ladders(results).items():
        for info in map(results.cells.__getitem__, cells):
            found.setdefault(task, {})[info.env_grid[key]] = info.env_grid[key] if info.rung is None else info.rung
    return {task: sorted(places, key=places.__getitem__) for task, places in found.items()}


def heights(results: Results, table: pd.DataFrame) -> pd.Series:
    """Each horizon's place among its task's values, from 1, and 0 where none was solved."""
    values = steps_up(results)
    rows = zip(table.env, table.longest_solved, strict=True)
    return pd.Series([0 if pd.isna(top) else 1 + values[task].index(top) for task, top in rows], table.index, int)


def by_architecture(results: Results, table: pd.DataFrame) -> pd.DataFrame:
    """As text, with a column for each task. Those that climb furthest in all come first."""
    order = heights(results, table).groupby(table.arch, sort=False).sum().sort_values(ascending=False, kind="stable")
    shown = {"Architecture": list(order.index)}
    for (task, key), rows in table.groupby(["env", "key"], sort=False):
        words = {row.arch: _in_words(row) for row in rows.itertuples()}
        shown[f"{task}: {key}"] = [words.get(arch, text.ABSENT) for arch in order.index]
    return pd.DataFrame(shown)


def advice(findings: Findings) -> Iterator[str]:
    results, table = findings.results, findings.horizons
    cells = ladders(results)
    for task, rows in table.assign(height=heights(results, table)).groupby("env", sort=False):
        top = rows[rows.height == rows.height.max()].sort_values("flops_per_step", kind="stable")
        first = next(top.itertuples())
        if first.height:
            best = text.listing(top.arch, most=len(top))
            said = f"On {task}, the furthest is {first.key} {first.longest_solved:g}, by {best}."
            if len(top) > 1 and top.flops_per_step.notna().all():
                said += f" Of those, {first.arch} takes the least arithmetic."
        else:
            said = f"On {task}, no architecture solved any {first.key}."
        rising = [
            arch
            for arch, key, height in zip(rows.arch, rows.key, rows.height, strict=True)
            for cell in cells[str(task), arch, key][height : height + 1]
            if "still_improving" in findings.symptoms.get(cell, ())
        ]
        if rising:
            said += (
                f" More steps may help {text.listing(rising)}, whose training was still improving at the next value."
            )
        yield said


def _in_words(row: Any) -> str:
    if pd.isna(row.longest_solved):
        return "none"
    gaps = f" (but not {row.shorter_unsolved.replace(' ', ', ')})" if row.shorter_unsolved else ""
    return f"{row.longest_solved:g}{'+' * bool(row.longest_solved == row.longest_tried)}{gaps}"
