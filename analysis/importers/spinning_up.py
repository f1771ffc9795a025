"""Spinning Up's `progress.txt`, with the `config.json` beside it."""

import re
from dataclasses import replace

from analysis.importers.parsing import LogTable, choose_return, read_settings, with_settings
from analysis.importers.runs import LoggedRun, Options, plain, points_of

APPENDED = True
_STEPS = "totalenvinteracts"
# An off-policy algorithm trains with exploration noise, so its test return is the one that its papers report.
_RETURNS = ("averagetestepret", "averageepret")


def is_header(table: LogTable, options: Options) -> bool:
    return _STEPS in map(_joined, table.header)


def read(table: LogTable, options: Options) -> list[LoggedRun]:
    path, table = table.path, replace(table, header=[_joined(name) for name in table.header])
    metric = choose_return(path, table.header, options.metric and _joined(options.metric), _RETURNS)
    points = points_of(*table.numbers(table.find(_STEPS), table.find(metric), table.find("time")))
    titles = () if path.stem.lower() == "progress" else (path.stem,)
    run = LoggedRun(path, points, "/".join([path.parent.name, *titles]), "spinning_up", metric, titles=titles)
    config = read_settings(path.with_name("config.json"))
    # The file is a dump of local variables. The nested ones are objects, and only these two kinds are settings.
    settings = {key: value for key, value in config.items() if "/" not in key or key.startswith("ac_kwargs/")}
    run = with_settings(run, settings)
    dumped_env = re.search(r"<([\w/.-]+-v\d+)>", " ".join(map(str, [*config, config.get("env")])))
    return [replace(run, env=dumped_env[1]) if dumped_env else run]


def _joined(name: str) -> str:
    """Spinning Up writes several words as one, which someone may since have spaced out."""
    return plain(name).replace("_", "")
