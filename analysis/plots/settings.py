"""Scores against gridded keys, searched keys and the memory probe, and speed against a gridded key."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib import ticker
from matplotlib.figure import Figure

from analysis import text
from analysis.cells import CellKey
from analysis.plots import marks, style
from analysis.results import Results
from analysis.tables.grids import Heatmap

QUANTITIES = {"steps_per_second": "Training steps per second", "peak_bytes": "Peak memory (MB)"}


@style.styled
def grid_lines(
    results: Results, key: str, titled: Sequence[tuple[str, dict[str, list[tuple[Any, CellKey]]]]]
) -> Figure:
    """A line over an architecture's own grid is plain, and each point has the colour of its cell."""
    panels = dict(titled)
    figure, axes = style.panels(list(panels), x=style.label(key), y="Test return")
    looks = style.looks(results)
    entries: dict[str, style.Look] = {}
    for ax, lines in zip(axes, panels.values(), strict=True):
        position = style.value_axis(ax, [value for points in lines.values() for value, _ in points])
        for (name, points), nudge in zip(lines.items(), marks.nudges(len(lines)), strict=True):
            x, estimates = [position(value) for value, _ in points], [marks.estimate(results, *c) for _, c in points]
            plain = style.Look(style.INK, "", style.DASHES[len(entries) % len(style.DASHES)])
            marks.with_intervals(ax, x, estimates, entries.setdefault(name, looks.get(name, plain)), nudge=nudge)
            if name not in looks:
                for at, estimate, (_, (arch, _)) in zip(x, estimates, points, strict=True):
                    marks.with_intervals(ax, [at], [estimate], looks[arch], nudge=nudge)
        spans = [results.ranges[env] for points in lines.values() for _, (_, env) in points]
        # Chance is measured on each environment, so even equal tasks' levels differ a little.
        if all(span.declared for span in spans) and np.ptp([span.solved for span in spans]) <= 0.01 * spans[0].width:
            marks.mark_solved(ax, spans[0])
    style.legend(figure, entries)
    return figure


@style.styled
def grid_heatmaps(results: Results, heatmaps: Sequence[Heatmap]) -> Figure:
    shapes = [[list(dict.fromkeys(names)) for names in zip(*heatmap.cells, strict=True)] for heatmap in heatmaps]
    most_rows, most_columns = (max(len(shape[axis]) for shape in shapes) for axis in (0, 1))
    titles = [f"{heatmap.family} on {heatmap.env}" for heatmap in heatmaps]
    across = min(len(titles), 3 if most_columns <= 2 else 2 if most_columns <= 4 else 1)
    margin = 3.4 if most_columns > 5 else 0.5
    figure, axes = style.panels(titles, height=0.8 + 0.36 * most_rows, margin=margin, columns=across)
    for ax, heatmap, (rows, columns) in zip(axes, heatmaps, shapes, strict=True):
        span = results.ranges[heatmap.env]
        places = max(text.places_for(span.width) - 1, 0)
        means = np.full((len(rows), len(columns)), np.nan)
        notes = np.full(means.shape, "", dtype=object)
        for (row, column), cell in heatmap.cells.items():
            if cell in results.samples:
                at = rows.index(row), columns.index(column)
                means[at], low, high = marks.estimate(results, *cell)
                ends = f"\n{text.score_interval(low, high, places)}" if np.isfinite(low) else ""
                notes[at] = text.score(means[at], places) + (ends if most_columns <= 9 else "")
        names = {f"{x}ticklabels": [style.label(n, 12) for n in ns] for x, ns in (("x", columns), ("y", rows))}
        colours = {"cmap": "viridis", "vmin": span.low, "vmax": span.high, "cbar": False, "linewidths": 1}
        sns.heatmap(means, ax=ax, annot=notes, fmt="", annot_kws={"size": 6}, **names, **colours)
        ax.set(ylabel=style.label(heatmap.keys[0]), xlabel=style.label(heatmap.keys[1]))
        ax.tick_params(length=0, labelrotation=0)
        ax.grid(False)
    return figure


@style.styled
def searched_keys(results: Results, tried: pd.DataFrame) -> Figure:
    """One environment's finished trials against each searched key."""
    ranges: dict[str, list[Mapping[str, list]]] = {}
    for arch, env in dict.fromkeys(zip(tried.arch, tried.env, strict=True)):
        for key, distribution in results.cells[arch, env].searched.items():
            ranges.setdefault(key, []).append(distribution)
    ranges = {key: found for key, found in ranges.items() if any(key in draw for draw in tried.draw)}
    figure, axes = style.panels([""] * len(ranges), y=_metric_label(tried), height=1.65, sharey=True)
    figure.suptitle(style.label(tried.env.iloc[0], 70), size=8)
    archs = [arch for arch in results.archs if arch in set(tried.arch)]
    looks = {arch: look._replace(linestyle="") for arch, look in style.looks(results).items() if arch in archs}
    for ax, (key, distributions) in zip(axes, ranges.items(), strict=True):
        ax.set_xlabel(style.label(key))
        kinds = {kind for distribution in distributions for kind in distribution}
        values = [value for distribution in distributions for listed in distribution.values() for value in listed]
        discrete = kinds == {"choice"} or not all(map(text.is_number, values))
        drawn = [draw[key] for draw in tried.draw if key in draw]
        position = style.value_axis(ax, [*values, *drawn], evenly=True) if discrete else float
        if not discrete and "loguniform" in kinds and min(values) > 0:
            style.log_scale(ax, "x", values)
        for index, arch in enumerate(archs):
            own = [trial for trial in tried[tried.arch == arch].itertuples() if key in trial.draw]
            dodge = (index - (len(archs) - 1) / 2) * min(0.14, 0.6 / len(archs)) if discrete else 0
            x = [position(trial.draw[key]) + dodge for trial in own]
            ax.plot(x, [trial.value for trial in own], **looks[arch]._asdict(), markersize=3.8, alpha=0.8, mew=0)
    style.legend(figure, {arch: looks[arch] for arch in archs})
    return figure


@style.styled
def best_so_far(results: Results, tried: pd.DataFrame) -> Figure:
    envs = [env for env in results.envs if env in set(tried.env)]
    figure, axes = style.panels(envs, x="Trials spent", y="Best " + _metric_label(tried).lower())
    archs = [arch for arch in results.archs if arch in set(tried.arch)]
    looks = style.looks(results)
    for ax, env in zip(axes, envs, strict=True):
        for arch, cell in tried[tried.env == env].sort_values("trial").groupby("arch"):
            by_search = cell.pivot(index="trial", columns="repeat", values="value")
            best = by_search.cummax().ffill().mean(axis=1).to_numpy()
            ax.step(np.arange(1, len(best) + 1), best, where="post", markevery=[-1], **looks[arch]._asdict())
        ax.xaxis.set_major_locator(ticker.MaxNLocator(6, integer=True, min_n_ticks=1))
    style.legend(figure, {arch: looks[arch] for arch in archs})
    return figure


@style.styled
def probe(results: Results, extras: pd.DataFrame, x: str, plain: str) -> Figure:
    """Extra evaluations against their numeric label, and the ordinary test score at `plain`."""
    envs = list(dict.fromkeys(extras.env))
    figure, axes = style.panels(envs, x=x, y="Test return")
    looks = style.looks(results)
    for ax, env in zip(axes, envs, strict=True):
        rows = extras[extras.env == env]
        ticks = sorted(set(rows.label), key=float)
        every = -(-len(ticks) // 7)
        apart = len(ticks) - 1 + 1.5 * every
        ax.set_xticks([*range(0, len(ticks), every), apart], [*ticks[::every], plain])
        ax.set_xlim(-0.5 * every, apart + 0.8 * every)
        for (arch, line), nudge in zip(
            rows.groupby("arch", sort=False), marks.nudges(rows.arch.nunique()), strict=True
        ):
            estimates = marks.clipped(
                line[["mean", "low", "high"]].to_numpy(), results.ranges[env], line[["mean"]].to_numpy()
            )
            marks.with_intervals(ax, [ticks.index(label) for label in line.label], estimates, looks[arch], nudge=nudge)
            marks.with_intervals(ax, [apart], [marks.estimate(results, arch, env)], looks[arch], nudge=nudge)
    style.legend(figure, {arch: looks[arch] for arch in results.archs if arch in set(extras.arch)})
    return figure


def _metric_label(tried: pd.DataFrame) -> str:
    return style.label(f"Search {' or '.join(dict.fromkeys(tried.metric))}", 24)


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
            estimates = [_measured(point, y) for point in line]
            x = [position(point.grid[key]) for point in line]
            marks.with_intervals(ax, x, estimates, looks[arch]._replace(linestyle=dashes[setup]))
            heights += np.ravel(estimates).tolist()
        style.log_scale(ax, "y", heights)
    entries = {arch: looks[arch]._replace(linestyle="") for arch, _ in drawn}
    style.legend(figure, entries | {setup: style.Look(style.INK, "", dash) for setup, dash in dashes.items()})
    return figure


def _measured(point: Any, y: str) -> tuple[float, float, float]:
    if y == "peak_bytes":
        return point.peak_bytes / 1e6, np.nan, np.nan
    return point.steps_per_second, point.steps_per_second_low, point.steps_per_second_high
