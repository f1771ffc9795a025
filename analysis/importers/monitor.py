"""Stable-Baselines3 monitor files. Those of one folder are the parallel environments of one run."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from analysis.errors import InputError
from analysis.importers.delimited import read_sheet
from analysis.importers.logs import LoggedRun, Warn, curve_of, no_metric


def read(paths: Sequence[Path], metric: str | None, warn: Warn) -> list[LoggedRun]:
    files, starts, envs = [], [], set()
    for path in paths:
        sheet = read_sheet(path, lambda header: {"r", "l", "t"} <= set(header), "the columns r, l and t", warn)
        if (column := sheet.find([metric or "r"])) is None:
            raise no_metric(path, metric, sheet.header)
        returns, lengths, times = sheet.numbers(column, "l", "t")
        if (incomplete := ~(lengths >= 1) | pd.isna(times)).any():
            raise sheet.fail(int(incomplete.argmax()), "an episode needs a length l and a time t. Correct the line.")
        start, env = _header(sheet.preamble)
        starts.append(start)
        envs |= {env} - {"", "None"}
        files.append(pd.DataFrame({"r": returns, "l": lengths, "t": times}))
    if len(envs) > 1:
        raise InputError(f"{paths[0].parent} mixes monitor files of {sorted(envs)}. Give each run a folder of its own.")
    first = min((start for start in starts if start), default=0.0)
    files = [file.assign(t=file.t + (start - first if start else 0)) for file, start in zip(files, starts, strict=True)]
    if any(file.t.max() < max(starts) - first for file in files):
        warn(f"{paths[0].parent}: one monitor file ends before another starts. They were read as one resumed run.")
    episodes = pd.concat(files).sort_values("t", kind="stable", ignore_index=True)
    recent = episodes.r.rolling(100, min_periods=1).mean()
    curve = curve_of(
        steps=episodes.l.cumsum(), seconds=episodes.t, episodes=1, return_mean=episodes.r, return_last100=recent
    )
    return [LoggedRun(paths[0], curve, str(first or paths[0].resolve().parent.name), env=next(iter(envs), ""))]


def _header(preamble: list[str]) -> tuple[float, str]:
    """The start time and the environment in the comment above the header. A spreadsheet may have quoted it."""
    comment = " ".join(preamble)
    start = re.search(r't_start"+:\s*(\d+(\.\d+)?)', comment)
    env = re.search(r'env_id"+:\s*"+((\\u[0-9a-f]{4}|[^"\\\x00-\x1f])*)"', comment)
    return float(start[1]) if start else 0.0, json.loads(f'"{env[1]}"') if env else ""
