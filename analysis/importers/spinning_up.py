"""Spinning Up's `progress.txt`, with the `config.json` beside it."""

import re
from dataclasses import replace
from pathlib import Path

from analysis.importers.curves import points_of
from analysis.importers.delimited import column_name, read_sheet
from analysis.importers.logs import LoggedRun, Warn, no_metric
from analysis.importers.settings import read_settings, with_settings

STEPS = "totalenvinteracts"
RETURNS = ("AverageEpRet", "AverageTestEpRet")


def read(path: Path, metric: str | None, warn: Warn) -> list[LoggedRun]:
    sheet = read_sheet(path, lambda header: STEPS in header, "the column TotalEnvInteracts", warn, _joined)
    if (column := sheet.find(map(_joined, [metric] if metric else RETURNS))) is None:
        raise no_metric(path, metric, sheet.header)
    steps, returns, seconds = sheet.numbers(STEPS, column, sheet.find(["Time"]), count=STEPS)
    points = points_of(steps=steps, return_mean=returns, seconds=seconds)
    config = read_settings(path.with_name("config.json"))
    # The file is a dump of local variables. The nested ones are objects, and only these two kinds are settings.
    settings = {key: value for key, value in config.items() if "/" not in key or key.startswith("ac_kwargs/")}
    titles = () if path.stem.lower() == "progress" else (path.stem,)
    run = with_settings(
        LoggedRun(
            path, points, path.parent.name + "".join(f"/{title}" for title in titles), metric=column, titles=titles
        ),
        settings,
    )
    dumped_env = re.search(r"<([\w/.-]+-v\d+)>", " ".join(map(str, [*config, config.get("env")])))
    return [replace(run, env=dumped_env[1]) if dumped_env else run]


def _joined(name: str) -> str:
    """Spinning Up writes several words as one, which someone may since have spaced out."""
    return column_name(name).replace("_", "")
