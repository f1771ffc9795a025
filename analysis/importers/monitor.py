"""Stable-Baselines3 monitor files. Those of one folder that were written at the same time are one run."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd

from analysis.errors import InputError
from analysis.importers.grouping import algorithms_in, read_label
from analysis.importers.parsing import choose_return, read_table, settings_in, with_settings
from analysis.importers.runs import LoggedRun, NotALog, Options, grouped, holds, is_evaluation, plain, points_of
from analysis.text import listing

_COLUMNS = {"r": "return", "l": "length", "t": "time"}
_TABLE = SimpleNamespace(APPENDED=True, is_header=lambda table, _: len(_COLUMNS.keys() & map(plain, table.header)) > 1)


def read(paths: Sequence[Path], options: Options) -> list[LoggedRun]:
    """A file is another run's if its name says that it is of evaluation, of another seed or of another algorithm."""
    files = [_read_file(path, options) for path in paths]
    batches = grouped(files, lambda file: (file.evaluation, file.titles, file.seed))
    settings = settings_in(paths[0].parent)
    return [with_settings(_merged(_without_nested(batch)), settings) for batch in batches.values()]


def _prefix(path: Path) -> str:
    return path.name[: -len("monitor.csv")].strip("._-")


def _read_file(path: Path, options: Options) -> LoggedRun:
    """In place of steps, its points have the episodes' lengths."""
    label = read_label(_prefix(path))
    name = label.text if label.number is None else label.stem
    file = LoggedRun(path, points_of([], []), "", "monitor", options.metric or "r", per_episode=True, seed=label.seed)
    file = replace(file, evaluation=is_evaluation(_prefix(path)), titles=(name,) if algorithms_in(name) else ())
    try:
        _, table = read_table(path, [_TABLE], options)
    except NotALog:
        if path.stat().st_size < 200:  # the trainer was stopped before it wrote the header
            return file
        raise InputError(f"{path} has no header row with the columns r, l and t. Restore it, or remove it.") from None
    if lacking := [f"{name} (an episode's {what})" for name, what in _COLUMNS.items() if table.find(name) is None]:
        raise InputError(f"{path} has no column {lacking[0]}. Restore it, or remove the file.")
    column = table.find(choose_return(path, table.header, options.metric, ["r"]))
    table.rows[column] = table.rows[column].replace({"True": "1", "False": "0"})  # an info keyword such as is_success
    lengths, returns, times = table.numbers(table.find("l"), column, table.find("t"))
    table.refuse(~((lengths >= 1) & np.isfinite(lengths + times)), "an episode needs a length l and a time t.")
    # A resumed run appends to its file, with a clock that starts from 0 again.
    points = points_of(lengths, returns, times, part=np.cumsum(np.diff(times, prepend=-np.inf) < 0))
    comment = " ".join(table.preamble)  # JSON, unless a spreadsheet has quoted it
    start = re.search(r't_start"+:\s*(\d+(\.\d+)?)', comment)
    env = re.search(r'env_id"+:\s*"+((\\u[0-9a-f]{4}|[^"\\\x00-\x1f])*)"', comment)
    started, env_id = float(start[1]) if start else None, json.loads(f'"{env[1]}"') if env else ""
    return replace(file, curve=points, started=started, env="" if env_id == "None" else env_id)


def _without_nested(files: list[LoggedRun]) -> list[LoggedRun]:
    """Leaves out a monitor that wraps others, as VecMonitor does. Files that differ in a number are parallel."""
    families = grouped(files, lambda file: re.sub(r"\d+", "0", _prefix(file.path)))
    kept: list[LoggedRun] = []
    # The outermost monitor counts the fewest steps, which are the trainer's.
    for family in sorted(families.values(), key=lambda family: sum(file.curve.steps.sum() for file in family)):
        if not kept or not all(holds(kept, file, 0.9) for file in family):
            kept += family
    filled = [file for file in kept if len(file.curve)]
    if len(filled) > 1 and (outer := next((file for file in filled if not _prefix(file.path)), None)):
        raise InputError(
            f"{outer.path} has other episodes than the monitor files beside it, so it may wrap them or be of an "
            "evaluation. Name the files of the training environments in place of their folder."
        )
    return [replace(kept[0], repeated_in=tuple(file.path for file in files if file is not kept[0])), *kept[1:]]


def _merged(files: list[LoggedRun]) -> LoggedRun:
    path, envs = files[0].path, sorted({file.env for file in files} - {""})
    if len(envs) > 1:
        raise InputError(f"{path.parent} mixes monitor files of {listing(envs)}. Give each run a folder of its own.")
    first = min((file.started for file in files if file.started), default=0.0)
    sittings: list[list[pd.DataFrame]] = [[]]
    end = 0.0
    for file in sorted(files, key=lambda file: file.started or 0):
        delay = (file.started or first) - first
        seconds = file.curve.seconds + delay * (file.curve.part == 0)
        if delay > end:  # it was begun after all the others had ended, so by another process
            sittings.append([])
        sittings[-1].append(file.curve.assign(seconds=seconds))
        end = max(end, seconds.max())
    stretches = [points_of([], [])]
    for sitting, curves in enumerate(sittings):
        for _, episodes in pd.concat(curves).sort_values("seconds", kind="stable").groupby("part"):
            stretches.append(episodes.assign(steps=episodes.steps.cumsum(), part=sitting))
    env = next(iter(envs), "")
    counts = "the frames of a monitor inside a frame skip" if "NoFrameskip" in env else ""
    run = replace(files[0], curve=pd.concat(stretches, ignore_index=True), env=env, counts=counts)
    return replace(run, identity=str(first or path.parent.name), started=first or None)


def _total_steps(run: LoggedRun) -> float:
    """Of a log as it was read, in which the steps may start again."""
    steps = run.curve.steps.to_numpy()
    return float(steps[np.diff(steps, append=-1) < 0].sum())


def in_trainers_steps(run: LoggedRun, others: list[LoggedRun], options: Options) -> LoggedRun:
    """A monitor inside a frame skip counts frames. The best of the run's other logs has the trainer's own count."""
    counters = [log for log in others if log.source not in ("monitor", "table") and log.has_steps and not log.counts]
    if run.source != "monitor" or options.step_scale is not None or not counters or counters[0].curve.empty:
        return run
    best = counters[0]
    frames, steps = _total_steps(run), _total_steps(best)
    if 0 < best.curve.seconds.max() < 0.75 * run.curve.seconds.max():  # that log ends early
        frames = np.interp(best.curve.seconds.max(), run.curve.seconds, run.curve.steps)
    if frames < steps / 2 and not best.evaluation and not options.metric:  # only some environments had a monitor
        return replace(best, env=run.env or best.env, settings=run.settings or best.settings, repeated_in=run.logs)
    if frames > 1.1 * steps + np.diff(best.curve.steps, prepend=0).max():
        run = replace(run, curve=run.curve.assign(steps=(run.curve.steps * steps / frames).round()))
    return replace(run, counts="")
