"""The hyperparameters that a run recorded. Runs that differ in them are not seeds of one another."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from analysis.importers.delimited import read_text
from analysis.importers.logs import LoggedRun

# These differ between runs of one configuration, as does an object's address.
_INCIDENTAL = ("seed", "logdir", "log_dir", "output_dir", "run_name", "wandb", "hf_entity")
_BOOKKEEPING = {"exp_name", "track", "cuda", "device", "capture_video", "save_model", "upload_model"}
_ENV_KEYS = ("env", "env_id", "env_name")


def leaves(record: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from leaves(value, f"{prefix}{key}/")
        else:
            yield f"{prefix}{key}", value


def read_settings(path: Path) -> dict[str, Any]:
    """Nothing if the file is absent or is not a JSON object, since a log is whole without it."""
    try:
        return dict(leaves(json.loads(read_text(path))))
    except (OSError, ValueError, AttributeError):
        return {}


def with_settings(run: LoggedRun, recorded: Mapping[str, Any]) -> LoggedRun:
    env = next((recorded[key] for key in _ENV_KEYS if isinstance(recorded.get(key), str)), "")
    settings = {
        key: value
        for key, value in recorded.items()
        if key not in (*_ENV_KEYS, *_BOOKKEEPING)
        and not any(word in key for word in _INCIDENTAL)
        and " at 0x" not in f"{key} {value}"
    }
    return replace(run, env=env, seed=seed_of(str(recorded.get("seed"))), settings=settings)


def seed_of(text: str) -> int | None:
    return int(text) if text.isdecimal() and len(text) < 19 else None


def varied_keys(configurations: Sequence[Mapping[str, Any]]) -> list[str]:
    """A run that recorded no settings differs from none."""
    known = [values for values in configurations if values]
    keys = sorted({key for values in known for key in values})
    return [key for key in keys if len({json.dumps(values.get(key)) for values in known}) > 1]


def named_by_settings(run: LoggedRun, keys: Sequence[str]) -> LoggedRun:
    suffix = ",".join(f"{key}={run.settings.get(key)}" for key in keys)
    return replace(run, arch=f"{run.arch}[{suffix}]") if keys else run
