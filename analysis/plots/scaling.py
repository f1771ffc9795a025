"""Speed and memory along a gridded key."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from analysis.plots import marks, style
from analysis.results import Results

QUANTITIES = {"steps_per_second": "Training steps per second", "peak_bytes": "Peak memory (MB)"}


@style.styled
def scaling(
    results: Results, key: str, titled: Sequence[tuple[str, dict[tuple[str, str], list[Any]]]], y: str
) -> Figure:
    """Colour is the architecture, and the dash is the device, engine, backend and precision."""
    panels = dict(titled)
    figure, axes = style.panels(list(panels), x=style.label(key), y=QUANTITIES[y])
    drawn = [series for lines in panels.values() for series in lines]
    setups = dict.fromkeys(setup for _, setup in drawn)
    dashes = {setup: style.DASHES[index % len(style.DASHES)] for index, setup in enumerate(setups)}
    looks = style.looks(results)
    for ax, lines in zip(axes, panels.values(), strict=True):
        position = style.value_axis(ax, [point.grid[key] for line in lines.values() for point in line])
        heights: list[float] = []
        for (arch, setup), line in lines.items():
            estimates = [_estimate(point, y) for point in line]
            x = [position(point.grid[key]) for point in line]
            marks.with_intervals(ax, x, estimates, looks[arch]._replace(linestyle=dashes[setup]))
            heights += np.ravel(estimates).tolist()
        style.log_scale(ax, "y", heights)
    entries = {arch: looks[arch]._replace(linestyle="") for arch, _ in drawn}
    style.legend(figure, entries | {setup: style.Look(style.INK, "", dash) for setup, dash in dashes.items()})
    return figure


def _estimate(point: Any, y: str) -> tuple[float, float, float]:
    if y == "peak_bytes":
        return point.peak_bytes / 1e6, np.nan, np.nan
    return point.steps_per_second, point.steps_per_second_low, point.steps_per_second_high
