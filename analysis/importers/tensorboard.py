"""TensorBoard's event files, of which a folder's are one run, and the CSV that it exports from a chart."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from google.protobuf.message import DecodeError
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.tensorflow_stub import errors, pywrap_tensorflow
from tensorboard.util.tensor_util import make_ndarray

from analysis.errors import InputError
from analysis.importers.parsing import (
    RETURNS,
    TUNE_PREFIX,
    LogTable,
    check_limit,
    choose_return,
    settings_in,
    with_settings,
)
from analysis.importers.runs import FEWEST_IN_A_SAMPLE, LoggedRun, NotALog, Options, plain, points_of

APPENDED = False
MOST_EVENT_BYTES = 10_000_000_000  # they are read a record at a time, and may hold videos
MOST_RECORD_BYTES = 50_000_000
_STEP_TAG = re.compile(
    r"(.*/)?(global_step|(total_|num_)?(env_steps|timesteps)(_total|_sampled_lifetime)?|total_steps|TotalEnvInteracts)"
)
_CLEANRL_SETTINGS = "hyperparameters/text_summary"
_NUMBER_TYPES = (1, 2, 3, 9)  # floats and integers of 32 and 64 bits
_EXPORT_COLUMNS = ("step", "value", "wall_time")
_EXPORT_NAME = re.compile(r"(?:run[-_])?(?P<run>.*?)[-_,]tag[-_](?P<tag>.+?)( ?\(\d+\))?")


def read_events(paths: Sequence[Path], options: Options) -> list[LoggedRun]:
    folder, metric, as_tunes = paths[0].parent, options.metric, f"{TUNE_PREFIX}{options.metric}"
    candidates = set(map(plain, [metric, as_tunes] if metric else RETURNS))
    tags: dict[str, bool] = {}  # whether each is wanted
    rows, settings, started = [], settings_in(folder), np.inf
    for part, path in enumerate(paths):
        for event in _events(path, options):
            started = min(started, event.wall_time)
            for value in event.summary.value:
                if value.tag == _CLEANRL_SETTINGS:
                    table = b"".join(value.tensor.string_val).decode(errors="replace")
                    settings = dict(re.findall(r"^\|(\w+)\|(.*)\|$", table, re.MULTILINE)[1:])
                elif tags.get(value.tag, True) and (scalar := _scalar(value)) is not None:
                    if value.tag not in tags:
                        tags[value.tag] = plain(value.tag) in candidates or bool(_STEP_TAG.fullmatch(value.tag))
                    rows.append((value.tag, event.wall_time, event.step, scalar, part))
    tag = choose_return(folder, tags, as_tunes if as_tunes in tags else metric, RETURNS)
    events = pd.DataFrame(rows, columns=["tag", "time", "step", "value", "part"])
    series, is_tune = events[events.tag == tag], tag.startswith(TUNE_PREFIX)
    by_one = np.diff(np.unique(events.step)).min(initial=2) == 1 if is_tune else _counts_by_one(series.step)
    counter = min(filter(_STEP_TAG.fullmatch, tags), key=lambda name: "lifetime" not in name, default=None)
    if by_one and counter and is_tune and options.step_scale not in (None, 1):
        raise InputError(f"{folder} gives environment steps already, in {counter}. Leave --step-scale out.")
    if by_one and counter and (is_tune or options.step_scale is None):
        result = (events.step.diff() != 0).cumsum()
        series = series.assign(step=events.value.where(events.tag == counter).groupby(result).transform("last"))
        by_one = False
    returns = np.where(np.isfinite(series.value), series.value, np.inf)
    points = points_of(series.step, returns, series.time - started, part=series.part)
    run = LoggedRun(paths[0], points, repr(started), "events", tag, started=started)
    return [with_settings(_counted(run, by_one), settings)]


def _counts_by_one(steps: Any) -> bool:
    """Whether the steps number updates or episodes: no trainer logs a return after every single step."""
    distinct = np.unique(steps)
    return bool(len(distinct) >= 10 and distinct[0] <= 10 and np.median(np.diff(distinct)) == 1)


def _counted(run: LoggedRun, by_one: bool) -> LoggedRun:
    """RLlib is known to count iterations. What another trainer counts by one may be updates or episodes."""
    if plain(run.metric).startswith(plain(TUNE_PREFIX)):
        return replace(run, counts="iterations" if by_one else "")
    return replace(run, per_episode=None, has_steps=not by_one)


def _events(path: Path, options: Options) -> Iterator[Any]:
    """TensorBoard's other readers load TensorFlow if it is installed, and stop silently where a file is damaged."""
    check_limit(path, path.stat().st_size, MOST_EVENT_BYTES)
    reader, offset = pywrap_tensorflow.PyRecordReader_New(str(path)), 0
    with path.open("rb") as file:
        while header := file.read(8):
            length = int.from_bytes(header, "little")
            check_limit(path, length, MOST_RECORD_BYTES, f"bytes in a record (or is damaged at byte {offset})")
            try:
                reader.GetNext()
                yield Event.FromString(reader.record())
            except (errors.DataLossError, DecodeError) as error:
                has_more = length or any(chunk.strip(b"\0") for chunk in iter(lambda: file.read(1 << 20), b""))
                if has_more and "has truncated record" not in str(error):  # a crash can also leave zeros at the end
                    raise InputError(f"{path} is damaged at byte {offset}. Restore it from a copy.") from None
                options.note("Skipped a torn last record", path)
                return
            offset = file.seek(offset + length + 16)  # a length and two checksums


def _scalar(value: Any) -> float | None:
    if value.HasField("simple_value"):
        return value.simple_value
    is_number = value.tensor.dtype in _NUMBER_TYPES and not value.tensor.tensor_shape.dim
    return float(make_ndarray(value.tensor)) if is_number else None


def is_header(table: LogTable, options: Options) -> bool:
    """With another column and another name, the file is a table that someone made, perhaps of several runs."""
    names = {plain(name) for name in table.header if name}
    return names >= set(_EXPORT_COLUMNS) and (len(names) == 3 or bool(_EXPORT_NAME.fullmatch(table.path.stem)))


def read(table: LogTable, options: Options) -> list[LoggedRun]:
    """An export holds one tag of one run, which only the file's name tells."""
    path, metric = table.path, None if plain(options.metric or "") == "value" else options.metric
    named = _EXPORT_NAME.fullmatch(path.stem)
    title, tag = (named["run"].strip("."), named["tag"]) if named else (path.stem, metric or "")
    if named and metric == options.metric:
        choose_return(path, [tag], metric, RETURNS, or_alike=True)
    steps, values, times = table.numbers(*map(table.find, _EXPORT_COLUMNS))
    if not len(steps):
        raise NotALog(f"{path} has a header but no rows.")
    table.refuse(~np.isfinite(steps + times), "a point needs a wall time and a step. Correct the line.")
    order, started = np.lexsort((steps, times)), float(times.min())
    points = points_of(steps[order], values[order], times[order] - started)
    run = LoggedRun(path, points, repr(started), "chart", tag, started=started, titles=(title,))
    run = replace(run, settings={"tag": plain(tag)} if tag else {}, sampled=len(steps) >= FEWEST_IN_A_SAMPLE)
    return [_counted(run, _counts_by_one(steps) or ("env_runners" in tag and steps.min() == 1))]
