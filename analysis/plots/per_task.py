"""Test scores on each environment, by themselves and against their cost."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from analysis import tables
from analysis.plots import marks, style
from analysis.results import Results

COSTS = {
    "params": "Parameters",
    "flops_per_step": "FLOPs a training step",
    "seconds": "Training time (s)",
    "steps_per_second": "Training steps per second",
    "latency_p50": "Acting latency (ms)",
}


@style.styled
def scores(results: Results, envs: Sequence[str] | None = None) -> Figure:
    """Each seed as a dot and the median as a tick, under the mean and its 95% interval."""
    envs = marks.chosen_envs(results, envs)
    archs = [arch for arch in results.archs if any((arch, env) in results.cells for env in envs)]
    figure, axes = style.panels(envs, x="Test return", **style.row_sizes(archs))
    looks = style.looks(results)
    drawn: dict[str, style.Look] = {}
    for ax, env in zip(axes, envs, strict=True):
        style.name_rows(ax, archs)
        drawn |= marks.mark_baselines(ax, results.baselines[env])
        marks.mark_solved(ax, results.ranges[env], "x")
        for row, arch in enumerate(archs):
            if (arch, env) not in results.samples:
                absent = "no result" if (arch, env) in results.cells else "not run"
                across = ax.get_yaxis_transform()
                ax.text(0.5, row, absent, transform=across, color="#777777", size=7, ha="center", va="center")
                continue
            marks.row_interval(ax, row - 0.14, *marks.estimate(results, arch, env), looks[arch])
            ax.vlines(np.median(results.samples[arch, env]), row + 0.06, row + 0.38, style.INK, linewidth=0.8, zorder=3)
            own = results.seeds_of(arch, env)
            heights = row + 0.22 + np.linspace(-0.08, 0.08, len(own))
            for status, marker, size in (("done", "o", 2.6), ("diverged", "x", 4)):
                if (chosen := (own.status == status).to_numpy()).any():
                    dots: dict[str, Any] = {
                        "color": looks[arch].color,
                        "markersize": size,
                        "mew": 0 if status == "done" else 1,
                    }
                    ax.plot(own.score[chosen], heights[chosen], marker, alpha=0.65, **dots)
    style.legend(figure, drawn)
    return figure


@style.styled
def cost(results: Results, envs: Sequence[str] | None = None, x: str = "params") -> Figure:
    """Test score against `params`, `flops_per_step` or `seconds`, with the Pareto front."""
    if x not in ("params", "flops_per_step", "seconds"):
        raise ValueError(f"x must be 'params', 'flops_per_step' or 'seconds', not {x!r}")
    table = costed(tables.scores(results), x)
    chosen = {env: table[table.env == env] for env in marks.chosen_envs(results, envs)}
    return trade_offs(results, [(env, rows) for env, rows in chosen.items() if len(rows)], x)


def costed(table: pd.DataFrame, x: str) -> pd.DataFrame:
    return table[(table[x].astype(float) > 0) & table["mean"].notna()]


@style.styled
def trade_offs(results: Results, titled: Sequence[tuple[str, pd.DataFrame]], x: str) -> Figure:
    """One panel for each table of rows with `arch`, `env` and the column `x`."""
    if not (panels := dict(titled)):
        raise ValueError(f"No test run has {x}")
    figure, axes = style.panels(list(panels), x=COSTS[x], y="Test return")
    looks = {arch: look._replace(linestyle="") for arch, look in style.looks(results).items()}
    for ax, rows in zip(axes, panels.values(), strict=True):
        costs = rows[x].to_numpy(float) * (1000 if x == "latency_p50" else 1)
        for row, at in zip(rows.itertuples(), costs, strict=True):
            hollow = not getattr(row, "same_network", True)
            marks.with_intervals(ax, [at], [marks.estimate(results, row.arch, row.env)], looks[row.arch], hollow=hollow)
        style.log_scale(ax, "x", costs)
        marks.draw_front(ax, costs, rows["mean"].to_numpy(float), more_is_cheaper=x == "steps_per_second")
    drawn = {arch for rows in panels.values() for arch in rows.arch}
    style.legend(figure, {**{arch: looks[arch] for arch in looks if arch in drawn}, "Pareto front": marks.FRONT_LINE})
    return figure
