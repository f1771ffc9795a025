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
    figure, axes = style.panels(list(map(str, tasks)), x="FLOPs a training step", height=3.0)
    looks = {arch: look._replace(linestyle="") for arch, look in style.looks(results).items()}
    for ax, (task, rows) in zip(axes, tasks.items(), strict=True):
        flops, ticks = rows.flops_per_step.to_numpy(float), ["none", *map(text.setting, values[str(task)])]
        # At equal parameters most cores cost the same, so those with one horizon are spread to keep each in sight.
        count = rows.height.map(rows.height.value_counts())
        spread = (rows.groupby("height").cumcount() - (count - 1) / 2) * (0.8 / count).clip(upper=0.3)
        for arch, at, height in zip(rows.arch, flops, rows.height + spread, strict=True):
            ax.plot(at, height, **looks[arch]._asdict(), markeredgecolor="white", mew=0.4, markersize=5)
        style.log_scale(ax, "x", flops)
        ax.set_yticks(range(len(ticks)), ticks)
        ax.set(ylabel=style.label(f"Horizon: {rows.key.iloc[0]}"), ylim=(-0.5, len(ticks) - 0.5))
        marks.draw_front(ax, flops, rows.height.to_numpy(float))
    style.legend(figure, {arch: looks[arch] for arch in table.arch} | {"Pareto front": marks.FRONT_LINE})
    return figure
