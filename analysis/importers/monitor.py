"""Stable-Baselines3 monitor files. Those of one folder are the parallel environments of one run."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from analysis.errors import InputError
from analysis.importers.curves import points_of
from analysis.importers.delimited import read_sheet
from analysis.importers.labels import is_algorithm, read_label
from analysis.importers.logs import LoggedRun, Warn, no_metric
from analysis.importers.metrics import is_evaluation


def read(paths: Sequence[Path], metric: str | None, warn: Warn) -> list[LoggedRun]:
    """A file is another run's if its name says that it is of evaluation, of another seed or of another algorithm."""
    batches = defaultdict(list)
    for path in paths:
        prefix = path.name[: -len("monitor.csv")].strip("._-")
        label = read_label(prefix, counted=True)
        titles = (label.text,) if is_algorithm(label.text) else ()
        batches[is_evaluation(prefix), titles, label.seed].append(path)
    return [
        replace(_run(files, metric, warn), evaluation=evaluation, titles=titles, seed=seed)
        for (evaluation, titles, seed), files in batches.items()
    ]


def _run(paths: Sequence[Path], metric: str | None, warn: Warn) -> LoggedRun:
    files, starts, envs = zip(*(_read_file(path, metric, warn) for path in paths), strict=True)
    folder, named = paths[0].parent, sorted(set(envs) - {"", "None"})
    if len(named) > 1:
        raise InputError(f"{folder} mixes monitor files of {named}. Give each run a folder of its own.")
    first = min((start for start in starts if start), default=0.0)
    delays = [start - first if start else 0 for start in starts]
    shifted = [file.assign(t=file.t + delay * (file.resumes == 0)) for file, delay in zip(files, delays, strict=True)]
    if any(file.t.max() < max(delays) for file in shifted):
        warn(f"{folder}: one monitor file ends before another starts. They were read as one resumed run.")
    episodes = pd.concat(shifted).sort_values(["resumes", "t"], kind="stable", ignore_index=True)
    if episodes.resumes.any():
        warn(f"{folder}: the time t starts again in a monitor file. It was read as one resumed run, in its own order.")
    earlier = episodes.groupby("resumes").t.max().cumsum().shift(fill_value=0)
    points = points_of(
        steps=episodes.l.cumsum(), seconds=episodes.t + episodes.resumes.map(earlier), return_mean=episodes.r
    )
    run = LoggedRun(paths[0], points, str(first or paths[0].resolve().parent.name), env=next(iter(named), ""))
    return replace(run, metric=metric or "r", per_episode=True, started=first or None)


def _read_file(path: Path, metric: str | None, warn: Warn) -> tuple[pd.DataFrame, float, str]:
    sheet = read_sheet(path, lambda header: {"r", "l", "t"} <= set(header), "the columns r, l and t", warn)
    if (column := sheet.find([metric or "r"])) is None:
        raise no_metric(path, metric, sheet.header)
    returns, lengths, times = sheet.numbers(column, "l", "t", count="l")
    if (incomplete := ~(lengths >= 1) | pd.isna(times)).any():
        raise sheet.fail(int(incomplete.argmax()), "an episode needs a length l and a time t. Correct the line.")
    episodes = pd.DataFrame({"r": returns, "l": lengths, "t": times})
    # A resumed run appends to its file, with a clock that starts from 0 again.
    return episodes.assign(resumes=(episodes.t.diff() < 0).cumsum()), *_header(sheet.preamble)


def _header(preamble: list[str]) -> tuple[float, str]:
    """The start time and the environment in the comment above the header. A spreadsheet may have quoted it."""
    comment = " ".join(preamble)
    start = re.search(r't_start"+:\s*(\d+(\.\d+)?)', comment)
    env = re.search(r'env_id"+:\s*"+((\\u[0-9a-f]{4}|[^"\\\x00-\x1f])*)"', comment)
    return float(start[1]) if start else 0.0, json.loads(f'"{env[1]}"') if env else ""
