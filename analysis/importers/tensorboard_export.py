"""The CSV that TensorBoard offers under a chart: one tag of one run, which only the file's name tells."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from analysis.importers import metrics
from analysis.importers.curves import points_of
from analysis.importers.delimited import read_sheet
from analysis.importers.logs import LoggedRun, NotALog, Warn, no_metric

COLUMNS = ("wall_time", "step", "value")
_FILE_NAME = re.compile(r"(?:run[-_])?(?P<run>.*?)[-_,]tag[-_](?P<tag>.+?)( ?\(\d+\))?")
_MOST_POINTS = 1000  # TensorBoard shows a sample of a longer series, and exports what it shows


def read(path: Path, metric: str | None, warn: Warn) -> list[LoggedRun]:
    sheet = read_sheet(path, _is_header, "the columns Wall time, Step and Value", warn)
    named = _FILE_NAME.fullmatch(path.stem)
    title, tag = (named["run"].strip("."), named["tag"]) if named else (path.stem, "")
    if metric and metric.lower() != "value":
        if tag and not metrics.find_return([tag], metric):
            raise no_metric(path, metric, [tag])
        tag = metric
    elif tag and not metric and not metrics.may_be_a_return(tag):
        raise no_metric(path, None, [tag])
    times, steps, values = sheet.numbers(*COLUMNS, count=COLUMNS[1])
    if not sheet.rows:
        raise NotALog(f"{path} has a header but no rows.")
    if len(sheet.rows) == _MOST_POINTS:
        warn(f"{path} has exactly {_MOST_POINTS} points, so it is probably a sample. The event files hold them all.")
    if metrics.plain(tag).startswith("ray_tune_env_runners") and steps[0] == 1:
        warn(f"{path} counts only iterations. --step-scale turns them into environment steps.")
    order = np.lexsort((steps, times))
    started = float(times[order[0]])
    points = points_of(steps=steps[order], seconds=times[order] - started, return_mean=values[order])
    settings = {"tag": metrics.plain(tag)} if tag else {}
    run = LoggedRun(path, points, repr(started), settings=settings, metric=tag, per_episode=None, started=started)
    return [replace(run, titles=(title,))]


def _is_header(header: list[str]) -> bool:
    """With a column of names, the file is a tidy table of several runs."""
    return set(COLUMNS) <= set(header) and not {"arch", "env", "seed", "run", "tag"} & set(header)
