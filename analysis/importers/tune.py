"""Tune's and RLlib's `result.json` and `progress.csv`. Stable-Baselines3's `progress.csv` has the same shape."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from analysis.errors import InputError
from analysis.importers import tidy
from analysis.importers.delimited import column_name, read_sheet, read_text
from analysis.importers.logs import LoggedRun, NotALog, Warn, curve_of, no_metric

RETURNS = (
    "env_runners/episode_return_mean",
    "env_runners/episode_reward_mean",
    "episode_return_mean",
    "episode_reward_mean",
    "sampler_results/episode_reward_mean",
    "rollout/ep_rew_mean",
)
STEPS = (
    "num_env_steps_sampled_lifetime",
    "env_runners/num_env_steps_sampled_lifetime",
    "timesteps_total",
    "num_env_steps_sampled",
    "time/total_timesteps",
)
SECONDS = ("time_total_s", "time/time_elapsed")
EPISODES = ("env_runners/num_episodes", "episodes_this_iter")
IDS = ("trial_id", "experiment_id")
_ITERATIONS = "training_iteration"


def read_csv(path: Path, metric: str | None, warn: Warn) -> list[LoggedRun]:
    try:
        sheet = read_sheet(path, lambda header: bool({*STEPS, _ITERATIONS} & set(header)), "steps", warn)
    except NotALog:
        return tidy.read(path, metric, warn)
    columns = _choose_columns(path, sheet.header, metric, warn)
    run_id = next(iter(sheet.texts(name)), "") if (name := sheet.find(IDS)) else ""
    return [_run(path, sheet.numbers(*columns), run_id)]


def read_json(path: Path, metric: str | None, warn: Warn) -> list[LoggedRun]:
    records = [{column_name(key): value for key, value in _leaves(record)} for record in _records(path, warn)]
    names = list(dict.fromkeys(name for record in records for name in record))
    values = []
    for column in _choose_columns(path, names, metric, warn):
        try:
            values.append(pd.Series([record.get(column or "") for record in records], dtype=float))
        except (TypeError, ValueError):
            raise InputError(f"{path}: {column} holds something other than a number.") from None
    return [_run(path, values, next((str(records[0][name]) for name in IDS if name in records[0]), ""))]


def _records(path: Path, warn: Warn) -> Iterator[Mapping[str, Any]]:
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


def _leaves(record: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{key}/")
        elif not prefix.startswith("config/"):
            yield f"{prefix}{key}", value


def _choose_columns(path: Path, names: list[str], metric: str | None, warn: Warn) -> list[str | None]:
    wanted = ((*STEPS, _ITERATIONS), [column_name(metric)] if metric else RETURNS, SECONDS, EPISODES)
    columns = [next((name for name in aliases if name in names), None) for aliases in wanted]
    if columns[1] is None:
        raise no_metric(path, metric, names)
    if columns[0] is None:
        raise NotALog(f"{path} has no count of steps, such as timesteps_total.")
    if columns[0] == _ITERATIONS:
        warn(f"{path} counts only iterations. --step-scale turns them into environment steps.")
    return columns


def _run(path: Path, values: list[Any], run_id: str) -> LoggedRun:
    curve = curve_of(**dict(zip(("steps", "return_mean", "seconds", "episodes"), values, strict=True)))
    try:
        params = dict(_leaves(json.loads(read_text(path.with_name("params.json")))))
    except (OSError, ValueError, AttributeError):
        params = {}
    env, seed = params.pop("env", None), params.get("seed")
    return LoggedRun(
        path,
        curve,
        identity=run_id or path.resolve().parent.name,
        env=env if isinstance(env, str) else "",
        seed=seed if isinstance(seed, int) and 0 <= seed < 2**63 else None,
        # A seed, a log folder or an object's address differs between runs of one configuration.
        settings={
            key: value
            for key, value in params.items()
            if "seed" not in key and "logdir" not in key and " at 0x" not in str(value)
        },
    )
