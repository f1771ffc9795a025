"""Each architecture's horizon against its arithmetic."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from analysis import text
from analysis.plots import marks, style
from analysis.results import Results


@style.styled
def against_cost(results: Results, table: pd.DataFrame, values: Mapping[str, Sequence[Any]]) -> Figure:
    """`table` has each horizon's `height` among its task's `values`."""
    tasks = dict(list(table.groupby("env", sort=False)))
    figure, axes = style.panels(list(map(str, tasks)), x="FLOPs a training step", height=2.4)
    looks = {arch: look._replace(linestyle="") for arch, look in style.looks(results).items()}
    for ax, (task, rows) in zip(axes, tasks.items(), strict=True):
        flops, ticks = rows.flops_per_step.to_numpy(float), ["none", *map(text.setting, values[str(task)])]
        for arch, at, height in zip(rows.arch, flops, rows.height, strict=True):
            ax.plot(at, height, **looks[arch]._asdict(), markeredgecolor="white", mew=0.4, markersize=5.5)
        style.log_scale(ax, "x", flops)
        ax.set_yticks(range(len(ticks)), ticks)
        ax.set(ylabel=style.label(f"Horizon: {rows.key.iloc[0]}"), ylim=(-0.4, len(ticks) - 0.6))
        marks.draw_front(ax, flops, rows.height.to_numpy(float))
    style.legend(figure, {arch: looks[arch] for arch in table.arch} | {"Pareto front": marks.FRONT_LINE})
    return figure
