"""Tune's and RLlib's `result.json` and `progress.csv`. Stable-Baselines3's `progress.csv` has the same shape."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from analysis.errors import InputError
from analysis.importers.curves import curve_of, points_of
from analysis.importers.delimited import column_name, read_sheet, read_text
from analysis.importers.logs import LoggedRun, NotALog, Warn, no_metric
from analysis.importers.metrics import PROGRESS_RETURNS
from analysis.importers.settings import leaves, read_settings, with_settings

LIFETIME_STEPS = ("num_env_steps_sampled_lifetime", "env_runners/num_env_steps_sampled_lifetime")
_SB3_STEPS = "time/total_timesteps"
STEPS = (*LIFETIME_STEPS, "timesteps_total", "num_env_steps_sampled", _SB3_STEPS)
SECONDS = ("time_total_s", "time/time_elapsed")
EPISODES = ("env_runners/num_episodes", "episodes_this_iter")
IDS = ("trial_id", "experiment_id")
_ITERATIONS = "training_iteration"


def read_csv(path: Path, metric: str | None, warn: Warn) -> list[LoggedRun]:
    sheet = read_sheet(path, lambda header: bool({*STEPS, _ITERATIONS} & set(header)), "steps", warn)
    wants_a_return = not metric or column_name(metric) in PROGRESS_RETURNS
    if wants_a_return and sheet.find(LIFETIME_STEPS) and not sheet.find(PROGRESS_RETURNS):
        raise NotALog(
            f"{path} has no return. Tune takes the columns from the first result, and no episode had ended by then. "
            "Import the result.json of the same trial instead."
        )
    columns = _choose_columns(path, sheet.header, metric, warn)
    run_id = next(iter(sheet.texts(name)), "") if (name := sheet.find(IDS)) else ""
    run = _run(path, columns, sheet.numbers(*columns, count=columns[0]), run_id, {})
    if path.name.lower() != "progress.csv":
        run = replace(run, titles=(path.stem,))
    if columns[0] == _SB3_STEPS:  # training and evaluation write rows of their own, blank in each other's columns
        run = replace(run, curve=curve_of(run.curve, per_episode=False).dropna(subset="return_mean"))
    return [run]


def read_json(path: Path, metric: str | None, warn: Warn) -> list[LoggedRun]:
    records = []
    config: Any = {}
    for record in _records(path, warn):
        config = record.pop("config", None) or config
        # Tune writes a NaN of type float32 as the text "null".
        records.append({column_name(key): None if value == "null" else value for key, value in leaves(record)})
    names = list(dict.fromkeys(name for record in records for name in record))
    columns = _choose_columns(path, names, metric, warn)
    values = []
    for column in columns:
        try:
            values.append(pd.Series([record.get(column or "") for record in records], dtype=float))
        except (TypeError, ValueError):
            raise InputError(f"{path}: {column} holds something other than a number.") from None
    run_id = next((str(records[0][name]) for name in IDS if name in records[0]), "")
    return [_run(path, columns, values, run_id, dict(leaves(config)) if isinstance(config, dict) else {})]


def trial_settings(path: Path) -> dict[str, Any]:
    return read_settings(path.with_name("params.json"))


def _records(path: Path, warn: Warn) -> Iterator[dict[str, Any]]:
    lines = [(number, line) for number, line in enumerate(read_text(path).split("\n"), 1) if line.strip()]
    for number, line in lines:
        try:
            record = json.loads(line)
        except (ValueError, RecursionError):
            record = None
        if isinstance(record, dict):
            yield record
        elif number == lines[-1][0] and len(lines) > 1:
            warn(f"{path}, line {number}: skipped a torn last line.")
        else:
            refusal = NotALog if number == lines[0][0] else InputError
            raise refusal(f"{path}, line {number}: not a JSON object. Tune writes one whole result on each line.")


def _choose_columns(path: Path, names: list[str], metric: str | None, warn: Warn) -> list[str | None]:
    wanted = ((*STEPS, _ITERATIONS), [column_name(metric)] if metric else PROGRESS_RETURNS, SECONDS, EPISODES)
    columns = [next((name for name in aliases if name in names), None) for aliases in wanted]
    if columns[1] is None:
        raise no_metric(path, metric, names)
    if columns[0] is None:
        raise NotALog(f"{path} has no count of steps, such as timesteps_total.")
    if columns[0] == _ITERATIONS:
        warn(f"{path} counts only iterations. --step-scale turns them into environment steps.")
    return columns


def _run(path: Path, columns: list[str | None], values: list[Any], run_id: str, config: Mapping[str, Any]) -> LoggedRun:
    points = points_of(**dict(zip(("steps", "return_mean", "seconds", "episodes"), values, strict=True)))
    run = LoggedRun(path, points, identity=run_id or path.resolve().parent.name, metric=columns[1] or "")
    return with_settings(run, trial_settings(path) or config)
