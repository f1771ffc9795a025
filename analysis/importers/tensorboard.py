"""TensorBoard event files, read without TensorFlow. Those of one folder are one run."""

import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from analysis.errors import InputError
from analysis.importers import tune
from analysis.importers.logs import LoggedRun, Warn, curve_of, no_metric

TAGS = ("episode/reward_mean", "charts/episodic_return", *tune.RETURNS, *(f"ray/tune/{tag}" for tag in tune.RETURNS))
_TENSOR_TYPES = {1: "<f4", 2: "<f8", 3: "<i4", 9: "<i8"}


def read(paths: Sequence[Path], metric: str | None, warn: Warn) -> list[LoggedRun]:
    wanted = [metric] if metric else TAGS
    points: dict[str, list[tuple[float, int, float]]] = {}
    started = np.inf
    for path in paths:
        for event in _events(path, wanted, warn):
            started = min(started, event.wall_time)
            for value in event.summary.value:
                if (scalar := _scalar(value)) is not None:
                    found = points.setdefault(value.tag, [])
                    if value.tag in wanted:
                        found.append((event.wall_time, event.step, scalar))
    tag = next((tag for tag in wanted if tag in points), None)
    if tag is None:
        raise no_metric(paths[0].parent, metric, points)
    times, steps, returns = np.array(points[tag]).T
    curve = curve_of(steps=steps, seconds=times - started, return_mean=returns)
    if (np.diff(steps) < 0).any():
        warn(f"{paths[0].parent}: the steps start again. It was read as one restarted run, keeping the later points.")
    return [LoggedRun(paths[0], curve, identity=repr(started))]


def _events(path: Path, wanted: Sequence[str], warn: Warn) -> Iterator[Any]:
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
