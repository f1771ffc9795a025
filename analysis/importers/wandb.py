"""The CSV that Weights & Biases exports from a chart: the x axis, and a column `RUN - METRIC` for each line."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from analysis.errors import InputError
from analysis.importers import metrics
from analysis.importers.curves import RECENT_EPISODES, points_of
from analysis.importers.delimited import Sheet, read_sheet
from analysis.importers.logs import LoggedRun, Warn, no_metric

_JOINT = " - "
_BAND = ("__min", "__max")
_OWN_COUNTER = ("step", "_step")  # counts the calls of `wandb.log`, unless they pass a step
_STEPS = re.compile(r"step|frames|interacts", re.IGNORECASE)


def read(path: Path, metric: str | None, warn: Warn) -> list[LoggedRun]:
    sheet = read_sheet(path, _is_header, "columns named RUN - METRIC", warn, spell=str.strip)
    lines = _lines(sheet.header)
    logged = list(dict.fromkeys(name for columns in lines.values() for name in columns))
    chosen = _choose_metric(path, [name for name in logged if not name.lower().endswith(_BAND)], metric, warn)
    axis = next((index for index, name in enumerate(sheet.header) if _JOINT not in name and _STEPS.search(name)), None)
    if axis is None:
        raise InputError(f"{path}: the x axis is not a count of steps. Set it to one in the chart, and export again.")
    runs = []
    for (title, copy), columns in sorted(lines.items()):
        if chosen not in columns:
            continue
        counter = axis
        if sheet.header[axis].lower() in _OWN_COUNTER:
            counter = columns.get("global_step", axis)
            if counter == axis:
                warn(f"{path} counts W&B's own Step. If that is not environment steps, export against global_step.")
        band = [index for name, index in columns.items() if name.lower() in [chosen.lower() + end for end in _BAND]]
        steps, values, *ends = _numbers(sheet, [counter, columns[chosen], *band])
        if any(not np.allclose(end, values, equal_nan=True) for end in ends):
            warn(
                f"{path}: the line {title} is a mean of several runs or points, but counts as one run. "
                "Export the chart without grouping, to keep each seed."
            )
        points = points_of(steps=steps, return_mean=values).dropna(subset="return_mean")
        run = LoggedRun(path, points.sort_values("steps", kind="stable"), title + f" ({copy})" * (copy > 1))
        run = replace(run, named_seed=True, metric=chosen, titles=(path.stem, title))
        runs.append(replace(run, per_episode=None if _may_be_episodes(run, warn) else False))
    return runs


def _may_be_episodes(run: LoggedRun, warn: Warn) -> bool:
    """A chart holds a sample of what was logged. The mean of a short one would reach back to the start of training."""
    if len(run.curve) >= RECENT_EPISODES or run.curve.steps.duplicated().any():
        return True
    if metrics.is_episodic(run.metric):
        warn(
            f"{run.path} has under {RECENT_EPISODES} points of {run.metric} for a run, so they were taken for a sample "
            "and the last one is its score. If they are all of its episodes, add --per-episode."
        )
    return False


def _is_header(header: list[str]) -> bool:
    lines = [name for name in header if _JOINT in name]
    others = [name for name in header if name and _JOINT not in name]
    has_bands = any(name.lower().endswith(_BAND) for name in lines)
    return has_bands or (bool(lines) and len(others) == 1 and bool(_STEPS.search(others[0])))


def _lines(header: list[str]) -> dict[tuple[str, int], dict[str, int]]:
    """Each run's columns by metric. Runs may share a name, so they are also counted."""
    lines: dict[tuple[str, int], dict[str, int]] = {}
    copies: Counter[str] = Counter()
    for index, column in enumerate(header):
        title, joint, name = column.rpartition(_JOINT)
        if joint:
            copies[column] += 1
            lines.setdefault((title, copies[column]), {})[name] = index
    return lines


def _choose_metric(path: Path, names: list[str], metric: str | None, warn: Warn) -> str:
    if found := metrics.find_return(names, metric):
        return found
    likely = [name for name in names if metrics.may_be_a_return(name)]
    if metric or len(likely) != 1:
        raise no_metric(path, metric, names)
    warn(f"{path}: took {likely[0]} as the return. --metric names another.")
    return likely[0]


def _numbers(sheet: Sheet, indices: list[int]) -> list[np.ndarray]:
    """The steps and other columns by position, because two columns may have one name."""
    header = [sheet.header[index] for index in indices]
    rows = [[row[index] for index in indices] for row in sheet.rows]
    return replace(sheet, header=header, rows=rows).numbers(*header, count=header[0])
