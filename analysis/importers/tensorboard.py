"""TensorBoard event files, read without TensorFlow. Those of one folder are one run."""

import re
import struct
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from google.protobuf.message import DecodeError

from analysis.errors import InputError
from analysis.importers import metrics, tune
from analysis.importers.curves import points_of
from analysis.importers.logs import LoggedRun, Warn, no_metric
from analysis.importers.settings import with_settings

_STEP_TAGS = [metrics.TUNE_PREFIX + name for name in tune.LIFETIME_STEPS]
_CLEANRL_SETTINGS = "hyperparameters/text_summary"
_TENSOR_TYPES = {1: "<f4", 2: "<f8", 3: "<i4", 9: "<i8"}


def read(paths: Sequence[Path], metric: str | None, warn: Warn) -> list[LoggedRun]:
    candidates = [metric, metrics.TUNE_PREFIX + metric] if metric else metrics.RETURNS
    wanted = {*candidates, *_STEP_TAGS}
    tags: dict[str, None] = {}
    rows, settings, started = [], tune.trial_settings(paths[0]), np.inf
    for path in paths:
        for event in _events(path, wanted, warn):
            started = min(started, event.wall_time)
            for value in event.summary.value:
                if value.tag == _CLEANRL_SETTINGS:
                    settings = _markdown_table(value)
                elif (scalar := _scalar(value)) is not None:
                    tags[value.tag] = None
                    if value.tag in wanted:
                        rows.append((value.tag, event.wall_time, event.step, scalar))
    folder, tag = paths[0].parent, next((tag for tag in candidates if tag in tags), None)
    if tag is None:
        raise no_metric(folder, metric, tags)
    events = pd.DataFrame(rows, columns=["tag", "time", "step", "value"])
    if tag.startswith(metrics.TUNE_PREFIX):
        events = events.assign(step=_environment_steps(events, folder, warn))
    series = events[events.tag == tag]
    points = points_of(steps=series.step, seconds=series.time - started, return_mean=series.value)
    if (points.steps.diff() < 0).any():
        warn(f"{folder}: the steps start again. It was read as one restarted run, keeping the later points.")
    run = LoggedRun(paths[0], points, repr(started), metric=tag, started=started)
    return [with_settings(replace(run, per_episode=False if tag.startswith(metrics.TUNE_PREFIX) else None), settings)]


def _environment_steps(events: pd.DataFrame, folder: Path, warn: Warn) -> pd.Series:
    """RLlib's new stack numbers its events by iteration, and logs the environment steps under a tag of their own."""
    tag = next((tag for tag in _STEP_TAGS if (events.tag == tag).any()), None)
    by_iteration = events.step.drop_duplicates().diff().min() == 1
    if tag is None:
        if by_iteration:
            warn(f"{folder} counts only iterations. --step-scale turns them into environment steps.")
        return events.step
    result = (events.step.diff() != 0).cumsum()
    steps = events.value.where(events.tag == tag).groupby(result).transform("last")
    # The old stack's event numbers are environment steps already, and more exact than a float32.
    return events.step.where(np.isclose(events.step, steps, rtol=1e-6), steps)


def _markdown_table(value: Any) -> dict[str, str]:
    rows = re.findall(r"^\|(\w+)\|(.*)\|$", b"".join(value.tensor.string_val).decode(errors="replace"), re.MULTILINE)
    return dict(rows[1:])


def _events(path: Path, wanted: set[str], warn: Warn) -> Iterator[Any]:
    """A record is a length, its checksum, the data and its checksum. Checking is slow, so only wanted ones are."""
    from tensorboardX.proto.event_pb2 import Event
    from tensorboardX.record_writer import masked_crc32c

    size = path.stat().st_size
    with path.open("rb") as file:
        while header := file.read(12):
            damaged = InputError(f"{path} is damaged at byte {file.tell() - len(header)}. Restore it from a copy.")
            length, length_check = struct.unpack("<QI", header.ljust(12, b"\0"))
            if len(header) < 12 or length + 4 > size - file.tell():
                if len(header) == 12 and masked_crc32c(header[:8]) != length_check:
                    raise damaged
                warn(f"{path}: skipped a torn last record.")
                return
            data, (check,) = file.read(length), struct.unpack("<I", file.read(4))
            try:
                event = Event.FromString(data)
            except DecodeError:
                raise damaged from None
            if not length:  # a crash can leave zeros at the end
                continue
            if any(value.tag in wanted for value in event.summary.value) and masked_crc32c(data) != check:
                raise damaged
            yield event


def _scalar(value: Any) -> float | None:
    if value.HasField("simple_value"):
        return value.simple_value
    tensor = value.tensor
    if tensor.dtype not in _TENSOR_TYPES or tensor.tensor_shape.dim:
        return None
    packed = np.frombuffer(tensor.tensor_content, _TENSOR_TYPES[tensor.dtype])
    return next(map(float, (*packed, *tensor.float_val, *tensor.double_val, *tensor.int_val, *tensor.int64_val)), None)
