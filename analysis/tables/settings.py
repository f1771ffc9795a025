"""A column for each setting, in place of names with grids in them and of JSON."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from analysis.cells import CellInfo, CellKey
from analysis.results import with_grid_columns

_JSON_COLUMNS = ("grid", "draw", "config")


def with_settings(table: pd.DataFrame, cells: Mapping[CellKey, CellInfo]) -> pd.DataFrame:
    """A key that one cell grids and another searches gets one column. A name that is taken gets a prefix."""
    table = table.reset_index(drop=True)
    added: dict[str, list[Any]] = {}
    for source, settings in _settings(table, cells):
        for key in dict.fromkeys(key for row in settings for key in row):
            values = [row.get(key) for row in settings]
            is_taken = key in table and not all(
                value is None or (pd.notna(own) and own == value) for own, value in zip(table[key], values, strict=True)
            )
            name = f"{source}_{key}" if is_taken and not (source == "draw" and key in added) else key
            known = added.get(name) or (table[name].tolist() if name in table else [None] * len(table))
            added[name] = [old if new is None else new for old, new in zip(known, values, strict=True)]
    columns = pd.DataFrame({name: pd.array(values) for name, values in added.items()}, index=table.index)
    return pd.concat([table.drop(columns=[*_JSON_COLUMNS, *added], errors="ignore"), columns], axis=1)


def _settings(table: pd.DataFrame, cells: Mapping[CellKey, CellInfo]) -> Iterator[tuple[str, list[dict[str, Any]]]]:
    """Each source of settings, with those of every row."""
    if (names := [name for name in ("arch", "env") if name in table]) and cells:
        grids = with_grid_columns(pd.DataFrame(list(cells), columns=["arch", "env"]), cells).set_index(["arch", "env"])
        by_name = grids.groupby(names)
        fixed = by_name.first().loc[:, by_name.nunique(dropna=False).max() == 1].reset_index()
        rows = table[names].astype(object).merge(fixed, how="left").drop(columns=names)
        yield "grid", [{key: v for key, v in row.items() if pd.notna(v)} for row in rows.to_dict("index").values()]
    for column in filter(table.__contains__, _JSON_COLUMNS):
        yield column, [dict(_flat(json.loads(cell))) if str(cell).startswith("{") else {} for cell in table[column]]


def _flat(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield prefix + key, json.dumps(value) if isinstance(value, list) else value
