"""Speed by machine and device, against peers, and against test scores."""

import json
from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd

from analysis import text
from analysis.findings import Findings
from analysis.plots import per_task
from analysis.plots.settings import scaling
from analysis.reporting.page import Block, Table, paged
from analysis.tables import speed

_LABELS = ("Device", "Environment", "Engine", "Backend", "Precision", "Grid", "CPU", "GPU")


def blocks(findings: Findings) -> Iterator[Block]:
    if findings.results.throughput.empty:
        return
    measured = speed.points(findings.results).sort_values(["machine", "env", "arch"], kind="stable")
    yield _speeds(measured)
    if len(ratios := speed.against_peers(measured)):
        yield _peers(ratios)
    if len(done := measured[measured.status == "done"]):
        yield _breakdown(done)
    for key in speed.scaling_keys(measured):
        captions = {
            "steps_per_second": f"Training speed against {key}: the median of the repeats, from slowest to fastest.",
            "peak_bytes": f"Peak memory against {key}: the process's on a CPU, and the device's on a GPU.",
        }
        for y, caption in captions.items():
            panels = list(speed.scaling_lines(measured.dropna(subset=y), key).items())
            yield from paged(f"{y}_by_{key}", caption, panels, partial(scaling, findings.results, key, y=y))
    if len(crossings := speed.crossovers(measured)):
        yield _crossovers(crossings)
    yield from _against_scores(findings, speed.beside_scores(measured, findings.scores))


def _workload(points: pd.DataFrame) -> dict[str, Any]:
    return {
        "Device": points.machine,
        "Environment": points.env,
        "Architecture": points.arch,
        "Engine": points.engine.replace(speed.PEERS),
        "Backend": points.program,
        "Precision": points.precision,
        "Grid": [text.settings(grid) for grid in points.grid],
    }


def _table(name: str, caption: str, data: pd.DataFrame, shown: dict[str, Any]) -> Table:
    """A label that is the same in every row goes into the caption, which keeps the table narrow."""
    frame = pd.DataFrame(shown)
    labels = [column for column in _LABELS if column in frame]
    constant = {column: frame[column].iloc[0] for column in labels if frame[column].nunique() == 1}
    caption += "".join(f" {column}: {value}." for column, value in constant.items() if value)
    return Table(name, caption, data, frame.drop(columns=list(constant)))


def _whole(values: Any, unit: float = 1) -> list[str]:
    return [text.number(value / unit, 0) for value in values]


def _speeds(points: pd.DataFrame) -> Table:
    rates = zip(points.status, _whole(points.steps_per_second), strict=True)
    shown = {
        **_workload(points),
        "Steps/s": [rate if status == "done" else status.replace("_", " ") for status, rate in rates],
        "Spread": [text.interval(p.steps_per_second_low, p.steps_per_second_high, 0) for p in points.itertuples()],
        "Latency (ms)": [text.number(1000 * seconds, 3) for seconds in points.latency_p50],
        "p99 (ms)": [text.number(1000 * seconds, 3) for seconds in points.latency_p99],
        "Peak (MB)": _whole(points.peak_bytes, 1e6),
    }
    caption = (
        "Training steps per second after warm-up: the median of the repeats, and the slowest and fastest of them. "
        "Latency is the median time to act on one observation."
    )
    if (points.pack > 1).any():
        caption += " A pack counts the steps of all its runs."
    data = points.assign(grid=points.grid.map(json.dumps)).drop(columns=["asked", "program"])
    return _table("throughput", caption, data, shown)


def _breakdown(points: pd.DataFrame) -> Table:
    shares = {"Env.": "env_share", "Acting": "acting_share", "Learning": "learning_share"}
    shown = {
        **_workload(points),
        **{name: [text.percent(share) for share in points[column]] for name, column in shares.items()},
        "Compile (s)": [text.number(seconds, 1) for seconds in points.compile_seconds],
        "Parameters": _whole(points.params),
        "MFLOP/step": [text.number(flops / 1e6, 2) for flops in points.flops_per_step],
        "Of peak": [text.percent(share) for share in points.matmul_share],
    }
    caption = (
        "Where training time goes. The column 'Of peak' is the share of the device's measured matrix-product rate "
        "that training reaches."
    )
    columns = "machine env arch engine precision grid compile_seconds params flops_per_step matmul_share"
    data = points.assign(grid=points.grid.map(json.dumps))[
        [*columns.split(), *shares.values(), "backend", "pack", "plain"]
    ]
    return _table("throughput_breakdown", caption, data, shown)


def _peers(ratios: pd.DataFrame) -> Table:
    shown = {
        "Environment": ratios.env,
        "Architecture": ratios.arch,
        "Device": ratios.setup,
        "Grid": ratios.grid,
        "Steps/s": _whole(ratios.steps_per_second),
        "Peer": ratios.engine_peer.replace(speed.PEERS),
        "Its steps/s": _whole(ratios.steps_per_second_peer),
        "Ratio": [text.ratio(ratio) for ratio in ratios.ratio],
    }
    caption = "Against peers on the same workload and device, the fastest peer first."
    return _table("throughput_peers", caption, ratios, shown)


def _crossovers(table: pd.DataFrame) -> Table:
    def ahead(row: Any) -> str:
        if pd.isna(row.gpu_ahead_from):
            return f"not by {row.largest_batch:,}"
        return f"{row.gpu_ahead_from:,}" + (" or less" if row.gpu_ahead_from == row.smallest_batch else "")

    shown = {
        "Environment": table.env,
        "Architecture": table.arch,
        "Grid": table.held,
        "CPU": table.cpu,
        "GPU": table.gpu,
        "GPU ahead from": [ahead(row) for row in table.itertuples()],
        "Largest batch": _whole(table.largest_batch),
        "Speed-up there": [text.ratio(ratio) for ratio in table.speedup_at_largest],
    }
    caption = "The smallest measured batch, in steps per update, from which the GPU stays faster than the CPU."
    return _table("throughput_crossover", caption, table, shown)


def _against_scores(findings: Findings, table: pd.DataFrame) -> Iterator[Block]:
    hollow = " A hollow point was timed on another environment or network size than the one that was scored."
    for x, what in (("latency_p50", "the time to act on one observation"), ("steps_per_second", "training speed")):
        known = per_task.costed(table, x)
        panels = [(f"{env}, {setup}", rows) for (setup, env), rows in known.groupby(["setup", "env"], sort=False)]
        caption = f"Mean test return and its 95% interval against {what}." + hollow * (not known.same_network.all())
        yield from paged(f"score_by_{x}", caption, panels, partial(per_task.trade_offs, findings.results, x=x))
