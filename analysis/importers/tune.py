"""Tune's and RLlib's `result.json` and `progress.csv`. Stable-Baselines3's `progress.csv` has the same shape."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from analysis.errors import InputError
from analysis.importers.parsing import (
    PROGRESS_RETURNS,
    LogTable,
    choose_return,
    leaves,
    read_text,
    settings_in,
    with_settings,
)
from analysis.importers.runs import LoggedRun, NotALog, Options, plain, points_of

APPENDED = True
LIFETIME_STEPS = ("num_env_steps_sampled_lifetime", "env_runners/num_env_steps_sampled_lifetime")
_SB3_STEPS = "time/total_timesteps"
_ITERATIONS = "training_iteration"
_STEPS = (*LIFETIME_STEPS, "timesteps_total", "num_env_steps_sampled", _SB3_STEPS, _ITERATIONS)
_SECONDS = ("time_total_s", "time/time_elapsed")
_EPISODES = ("env_runners/num_episodes", "episodes_this_iter")
_IDS = ("trial_id", "experiment_id")


def is_header(table: LogTable, options: Options) -> bool:
    """With a column that names runs, the file is a table that someone made of several logs."""
    names = set(map(plain, table.header))
    if not names & set(map(plain, _STEPS)) or names & {"arch", "algorithm", "model", "seed", "run"} or options.columns:
        return False
    is_sb3s = all("/" in name for name in table.header if name)
    return is_sb3s or table.path.stem.lower() == "progress" or bool(names & {*_IDS, *_SECONDS})


def read(table: LogTable, options: Options) -> list[LoggedRun]:
    path = table.path
    if not options.metric and table.find(*LIFETIME_STEPS) is not None and table.find(*PROGRESS_RETURNS) is None:
        raise NotALog(
            f"{path} has no return. Tune takes the columns from the first result, and no episode had ended by then. "
            "Import the result.json of the same trial instead."
        )
    metric = choose_return(path, table.header, options.metric, PROGRESS_RETURNS)
    # An old Tune leaves timesteps_total blank if nothing reports it.
    counters = [column for column in map(table.find, _STEPS) if column is not None]
    counter = next((column for column in counters if (table.rows[column] != "").any()), counters[0])
    values = table.numbers(counter, table.find(metric), table.find(*_SECONDS), table.find(*_EPISODES))
    ids = [] if (column := table.find(*_IDS)) is None else table.texts(column).tolist()
    run = _run(path, table.header[counter], metric, values, ids, {})
    return [replace(run, titles=() if path.stem.lower() == "progress" else (path.stem,))]


def read_json(path: Path, options: Options) -> list[LoggedRun]:
    wanted = {*_STEPS, *_SECONDS, *_EPISODES, *_IDS, *PROGRESS_RETURNS}
    names: dict[str, bool] = {}  # whether each is wanted
    records = []
    config: dict[str, Any] = {}
    for record in _records(path, options):
        config = record.pop("config") if isinstance(record.get("config"), dict) else config
        flat = {key: value for key, value in leaves(record) if value is not None}
        names |= {key: key in wanted or plain(key) == plain(options.metric or "") for key in flat if key not in names}
        records.append({key: value for key, value in flat.items() if names[key]})
    metric = choose_return(path, names, options.metric, [name for name in PROGRESS_RETURNS if name in names])
    counter, seconds, episodes, id_key = (
        next((name for name in aliases if name in names), "") for aliases in (_STEPS, _SECONDS, _EPISODES, _IDS)
    )
    if not counter:
        raise NotALog(f"{path} has no count of steps, such as timesteps_total.")
    values = [np.array([_number(path, row, key) for row in records]) for key in (counter, metric, seconds, episodes)]
    ids = [str(record.get(id_key, "")) for record in records]
    return [_run(path, counter, metric, values, ids, dict(leaves(config)))]


def _records(path: Path, options: Options) -> Iterator[dict[str, Any]]:
    for number, line in enumerate(re.finditer(r".*\n?", read_text(path)), 1):
        try:
            record = json.loads(line[0].strip() or "{}")
        except (ValueError, RecursionError):
            record = None
        if isinstance(record, dict):
            yield record
        elif number > 1 and not line[0].endswith("\n"):
            options.note("Skipped a torn last line", path)
        else:
            refusal = NotALog if number == 1 else InputError
            raise refusal(f"{path}, line {number}: not a JSON object. Tune writes one whole result on each line.")


def _number(path: Path, record: Mapping[str, Any], key: str) -> float:
    try:
        value = np.nan if record.get(key, "null") == "null" else float(record[key])  # "null" is a float32's NaN
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{path}: {key} holds something other than a number. Correct it.") from None
    return value if np.isfinite(value) or key not in record else np.inf


def _run(path: Path, counter: str, metric: str, values: list, ids: list[str], config: dict[str, Any]) -> LoggedRun:
    steps, returns, seconds, episodes = values
    returns = np.where(np.isinf(returns) & (episodes == 0), np.nan, returns)  # the mean of no episodes
    firsts = {name: step for name, step in zip(ids[::-1], steps[::-1], strict=False) if name}
    if sum(step <= 2 * min(firsts.values()) for step in firsts.values()) > 1:
        raise InputError(
            f"{path} holds {len(firsts)} trials. Import their folders, or say that they are seeds of one "
            "configuration with --column trial_id=seed."
        )
    # Only Stable-Baselines3 counts from 0 again in one process. Tune does so when it tries a trial again.
    is_sb3 = plain(counter) == plain(_SB3_STEPS)
    points = points_of(steps, returns, seconds, episodes, 0 if is_sb3 else np.cumsum(np.diff(steps, prepend=0) < 0))
    trial = next(filter(None, ids), "")
    run = LoggedRun(path, points, trial or path.parent.name, "sb3" if is_sb3 else "tune", metric)
    run = replace(run, unique=trial not in ("", "default"), counts="iterations" * (plain(counter) == _ITERATIONS))
    return with_settings(run, settings_in(path.parent) or config)
