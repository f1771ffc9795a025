"""Measure points side by side, store them and report."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from analysis import store
from analysis.files import check_unclaimed, claim, has_claims, replace_file, report_folder
from archs import compile_cache
from sweeps import machine
from sweeps.backends import backend_variables
from sweeps.child import Child
from sweeps.engines import ENGINES, KEEP_FREED_MEMORY
from sweeps.speed.points import SB3, Point
from sweeps.terminal import console, say, table

MOST_AT_ONCE = 12
BYTES_PER_POINT = 1_500_000_000
LOG_NAME = "throughput.log"
# Exit code -9 is how the kernel ends a process that takes too much.
_OUT_OF_MEMORY = re.compile(r"Resource_?Exhausted|MemoryError|bad_alloc|out of memory|exit code -9\b", re.I)

Row = dict[str, Any]


def benchmark(points: list[Point], repeats: int, out: Path, command: str) -> int:
    """Returns the exit code: 1 if a point failed for another reason than memory."""
    at_once = max(1, min(MOST_AT_ONCE, machine.usable_memory() // BYTES_PER_POINT))
    rows: list[Row] = []
    report_folder(out)
    with store.writing(out) as results:
        if has_claims(out) or results.table("throughput").empty:  # or else an earlier release wrote the log
            check_unclaimed(out, [LOG_NAME])
        claim(out, [LOG_NAME])
        launch = results.add_launch(command, machine.versions(), machine.hardware())
        log = out.resolve() / LOG_NAME
        replace_file(log, b"")
        for start in range(0, len(points), at_once):
            group = points[start : start + at_once]
            for point, row in zip(group, measure(group, repeats, log), strict=True):
                if row["status"] == "out_of_memory" and len(group) > 1:  # its neighbours held memory too
                    (row,) = measure([point], repeats, log)
                results.put("throughput", [row | {"launch": launch}])
                results.commit()
                rows.append(row)
    _print(points, rows)
    from analysis.reporting import write_report  # slow to import

    say(f"Report: {write_report([out])}")
    return int(any(row["status"] == "failed" for row in rows))


def measure(points: list[Point], repeats: int, log: Path) -> list[Row]:
    """Only one point works at a time, and they take turns, so that a drift in the machine's speed touches all."""
    rows = [_describe(point) for point in points]
    meters: dict[int, Child] = {}
    rates: list[list[float]] = [[] for _ in points]

    @contextmanager
    def recording_failure(index: int) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            status = "out_of_memory" if _OUT_OF_MEMORY.search(str(error)) else "failed"
            rows[index] |= {"status": status, "error": str(error)[:2000]}
            if index in meters:
                meters.pop(index).close()

    with ExitStack() as stack:
        for index, point in enumerate(points):
            say(f"Warming up {point.label}")
            with recording_failure(index):
                empty = stack.enter_context(TemporaryDirectory(prefix="memsweep"))  # so that compiling is timed in full
                environment = _environment(point) | {compile_cache.ROOT_VARIABLE: empty}
                meter = Child("sweeps.speed.meter:Meter", point, str(log), environment=environment)
                meters[index] = stack.enter_context(closing(meter))
                meter.receive()
        for repeat in range(repeats):
            say(f"Timing, {repeat + 1} of {repeats}")
            for index in list(meters):
                with recording_failure(index):
                    rates[index].append(meters[index].call("rate"))
        for index in list(meters):
            with recording_failure(index):
                rate = median(rates[index])
                rows[index] |= meters[index].call("details", rate) | {
                    "repeats": repeats,
                    "steps_per_second": rate,
                    "steps_per_second_low": min(rates[index]),
                    "steps_per_second_high": max(rates[index]),
                }
    share_of_peak(rows)
    return rows


def share_of_peak(rows: list[Row]) -> None:
    """Replace each `matmul_rate` by a share of the device's best, since a busy moment lowers a single reading."""
    readings = [
        (row, (row["device"], row["precision"]), row.pop("matmul_rate")) for row in rows if "matmul_rate" in row
    ]
    for row, device, _ in readings:
        peak = max(rate for _, other, rate in readings if other == device)
        row["matmul_share"] = row["flops_per_step"] * row["steps_per_second"] / peak


def _environment(point: Point) -> dict[str, str]:
    if point.engine == SB3:
        return point.device.environment()
    if (engine := ENGINES[point.config.engine]).uses_device:
        return KEEP_FREED_MEMORY | point.device.environment() | backend_variables(point.backend)
    return engine.environment()


def _describe(point: Point) -> Row:
    train = point.config.train
    return {
        "point": point.key,
        "arch": point.arch,
        "env": point.env,
        "engine": point.engine,
        "device": point.device.label,
        "device_name": point.device.name,
        "backend": "torch" if point.engine == SB3 else point.backend,
        "pack": point.pack,
        "plain": point.plain,
        "precision": train.precision,
        "num_envs": train.num_envs,
        "batch_steps": train.batch_steps,
        "grid": point.grid,
        "config": point.config.resolved(),
        "status": "done",
    }


def _print(points: list[Point], rows: list[Row]) -> None:
    def shown(row: Row, column: str, unit: float = 1, digits: int = 0) -> str:
        return f"{row[column] / unit:,.{digits}f}" if column in row else ""

    lines = [
        [
            point.label,
            shown(row, "steps_per_second") or row["status"].replace("_", " "),
            " to ".join(filter(None, (shown(row, f"steps_per_second_{end}") for end in ("low", "high")))),
            shown(row, "latency_p50", 1e-3, 2),
            shown(row, "compile_seconds", 1, 1),
            shown(row, "peak_bytes", 1e6),
        ]
        for point, row in zip(points, rows, strict=True)
    ]
    console().print(table(["point", ">steps/s", ">spread", ">latency ms", ">compile s", ">peak MB"], lines))
    for point, row in zip(points, rows, strict=True):
        if "error" in row:
            say(f"{point.label}: {row['error'][:300]}", stderr=True)
