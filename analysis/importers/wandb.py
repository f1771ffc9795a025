"""The CSV that Weights & Biases exports from a chart: the x axis, and a column `RUN - METRIC` for each line."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np

from analysis.errors import InputError
from analysis.importers.parsing import RETURNS, LogTable, choose_return
from analysis.importers.runs import FEWEST_IN_A_SAMPLE, LoggedRun, Options, points_of

APPENDED = False
_JOINT = " - "
_BAND = ("__min", "__max")
_STEPS = re.compile(r"step|frames|interacts", re.IGNORECASE)
_GROUP = re.compile(r"[\w./]+: ")  # as in `Group: lstm` and `lr: 0.1`
_OWN_COUNTER = ("step", "_step")  # counts the calls of `wandb.log`, unless they pass a step
_ITERATIONS = re.compile(r"iter|epoch|update", re.IGNORECASE)


def is_header(table: LogTable, options: Options) -> bool:
    lines = [name for name in table.header if _JOINT in name]
    others = [name for name in table.header if name and _JOINT not in name]
    has_bands = any(name.lower().endswith(_BAND) for name in lines)
    return has_bands or (bool(lines) and any(map(_STEPS.search, others)) and (len(others) == 1 or len(lines) > 1))


def read(table: LogTable, options: Options) -> list[LoggedRun]:
    path, lines = table.path, _lines(table.header)
    logged = [name for columns in lines.values() for name in columns if not name.lower().endswith(_BAND)]
    metric = choose_return(path, logged, options.metric, RETURNS, or_alike=True)
    axes = {name: index for index, name in enumerate(table.header) if _JOINT not in name}
    axis = next((axes[name] for known in (_STEPS, _ITERATIONS) for name in axes if known.search(name)), None)
    if axis is None:
        raise InputError(f"{path}: the x axis is not a count of steps. Set it to one in the chart, and export again.")
    runs = []
    for (title, copy), columns in sorted(lines.items()):
        if metric not in columns:
            continue
        counter = columns.get("global_step", axis) if table.header[axis].lower() in _OWN_COUNTER else axis
        band = [index for name, index in columns.items() if name.lower() in [metric.lower() + end for end in _BAND]]
        # The lines share their rows, and each has a value in only some of them.
        own = replace(table, rows=table.rows[[counter, columns[metric], *band]][table.rows[columns[metric]] != ""])
        steps, values, *ends = own.numbers(counter, columns[metric], *band)
        has_band = any((np.isfinite(end + values) & ~np.isclose(end, values)).any() for end in ends)
        if (has_band or (_GROUP.match(title) and not band)) and not options.ungrouped:
            raise InputError(
                f"{path}: the line {title} is a mean, and the mean of a group is not a seed. Export the chart without "
                "grouping. If each line is one run, whose nearby points W&B has averaged, add --ungrouped."
            )
        points = points_of(steps, values).dropna(subset="return_mean").sort_values("steps", kind="stable")
        run = LoggedRun(path, points, title + f" ({copy})" * (copy > 1), "chart", metric)
        run = replace(run, named_seed=True, titles=(path.stem, title), per_episode=False if has_band else None)
        sampled = not options.per_episode or len(points) >= FEWEST_IN_A_SAMPLE
        runs.append(replace(run, sampled=sampled, counts=_counts(table.header[counter], points.steps.to_numpy())))
    return runs


def _counts(axis: str, steps: np.ndarray) -> str:
    """W&B's own Step is the trainer's only where it moves in strides that no count of calls would take."""
    if axis.lower() not in _OWN_COUNTER:
        return "" if _STEPS.search(axis) else axis
    gaps = np.diff(np.unique(steps), prepend=0).astype("int64")
    stride = np.gcd.reduce(gaps[1:]) if len(steps) >= FEWEST_IN_A_SAMPLE else np.median(gaps) if len(gaps) else 0
    return "" if stride >= 100 else "W&B's own Step, which may be calls of wandb.log"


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
