"""Normalised scores across the environments that all architectures share."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib import ticker
from matplotlib.figure import Figure

from analysis import tables
from analysis.plots import marks, style
from analysis.plots.per_task import COSTS
from analysis.results import ALL, Results
from analysis.stats.aggregates import interval, profile

METRIC_NAMES = {"iqm": "IQM", "mean": "Mean", "median": "Median", "optimality_gap": "Optimality gap"}
MOST_ROWS = 12  # more pairs than this are drawn as a matrix
MOST_BANDS = 6  # more bands than this hide each other
_SCORE = "Mean normalised score"


@style.styled
def aggregates(results: Results) -> Figure:
    """IQM, mean, median and optimality gap, with their 95% intervals."""
    archs = list(_tasks(results))
    table, looks = tables.aggregate(results), style.looks(results)
    figure, axes = style.panels(list(METRIC_NAMES.values()), x="Normalised score", columns=4, **style.row_sizes(archs))
    for ax, metric in zip(axes, METRIC_NAMES, strict=True):
        style.name_rows(ax, archs)
        ax.locator_params(axis="x", nbins=3)
        ax.use_sticky_edges = False
        ax.margins(x=0.1)
        for row in table[table.metric == metric].itertuples():
            marks.row_bar(ax, archs.index(row.arch), row.value, row.low, row.high, looks[row.arch])
    return figure


@style.styled
def profiles(results: Results) -> Figure:
    """The share of runs above each normalised score."""
    by_arch, looks = _tasks(results), style.looks(results)
    extents = tables.normalised_extents(results, results.shared_envs)
    everything = np.concatenate([task for tasks in by_arch.values() for task in tasks])
    thresholds = np.linspace(min(everything.min(), 0) - 0.01, max(everything.max(), 1) + 0.01, 205)
    figure, (ax,) = style.panels([""], x="Normalised score", y="Share of runs above it")
    for arch, tasks in by_arch.items():
        line = looks[arch]._replace(marker="")
        ax.step(thresholds, profile(tasks, thresholds=thresholds), where="post", **line._asdict())
        if len(by_arch) <= MOST_BANDS:
            band = interval(partial(profile, thresholds=thresholds), tasks, extents, draws=2000)
            ax.fill_between(thresholds, *band, step="post", color=line.color, alpha=0.15, linewidth=0)
    ax.set(xlim=thresholds[[0, -1]], ylim=(-0.03, 1.03))
    style.legend(figure, {arch: looks[arch]._replace(marker="") for arch in by_arch})
    return figure


@style.styled
def improvement(results: Results) -> Figure:
    """The chance that a run of one architecture beats a run of another."""
    pairs = tables.pairs(results)
    pairs = pairs[pairs.env == ALL]
    if pairs.empty:
        raise ValueError("No two compared architectures share an environment")
    if len(pairs) > MOST_ROWS:
        return _improvement_matrix(results, pairs)
    names = [f"{row.arch_a} > {row.arch_b}" for row in pairs.itertuples()]
    sizes = style.row_sizes(names)
    figure, (ax,) = style.panels([""], x="Probability of improvement", **sizes | {"height": sizes["height"] - 0.55})
    style.name_rows(ax, names)
    ax.axvline(0.5, color=style.INK, linewidth=0.7)
    ax.set(xlim=(-0.03, 1.03), xticks=np.linspace(0, 1, 5))
    looks = style.looks(results)
    for index, row in enumerate(pairs.itertuples()):
        marks.row_interval(ax, index, row.p_improve, row.low, row.high, looks[row.arch_a])
    return figure


def _improvement_matrix(results: Results, pairs: pd.DataFrame) -> Figure:
    archs = [arch for arch in results.archs if arch in {*pairs.arch_a, *pairs.arch_b}]
    chances = np.full((len(archs), len(archs)), np.nan)
    for row in pairs.itertuples():
        a, b = archs.index(row.arch_a), archs.index(row.arch_b)
        chances[a, b], chances[b, a] = row.p_improve, 1 - row.p_improve
    figure, (ax,) = style.panels(["Probability that the row beats the column"], margin=3.4)
    figure.set_figheight(0.7 + min(0.26 * len(archs), 8))
    names = [f"{style.label(arch, 44)}  ({index})" for index, arch in enumerate(archs, 1)]
    cells = {"vmin": 0, "vmax": 1, "cmap": "PuOr", "cbar": False, "linewidths": 0.5, "annot_kws": {"size": 6.5}}
    numbers = [f"({index})" for index in range(1, len(archs) + 1)]
    sns.heatmap(chances, ax=ax, annot=len(archs) <= 16, fmt=".2f", xticklabels=numbers, yticklabels=names, **cells)
    ax.tick_params(length=0, labelrotation=0, labelsize=min(7, 120 / len(archs)))
    ax.grid(False)
    return figure


def _tasks(results: Results) -> dict[str, list[np.ndarray]]:
    if not (tasks := tables.shared_tasks(results)[1]):
        raise ValueError("No environment has both a scale and test scores of every architecture")
    return tasks


@style.styled
def ranks(results: Results, table: pd.DataFrame) -> Figure:
    """Of the table that `ranking` gives."""
    archs, looks = list(table.arch), style.looks(results)
    figure, (of_scores, of_ranks) = style.panels([_SCORE, "Rank, and those it may have"], **style.row_sizes(archs))
    for index, row in enumerate(table.itertuples()):
        marks.row_bar(of_scores, index, row.score, row.low, row.high, looks[row.arch])
        marks.row_bar(of_ranks, index, row.rank, row.best_rank - 0.4, row.worst_rank + 0.4, looks[row.arch])
    for ax in (of_scores, of_ranks):
        style.name_rows(ax, archs)
        ax.use_sticky_edges = False
        ax.margins(x=0.04)
    of_ranks.xaxis.set_major_locator(ticker.FixedLocator(range(1, len(archs) + 1), nbins=9))
    return figure


@style.styled
def ranks_against_cost(results: Results, table: pd.DataFrame, costs: Sequence[str]) -> Figure:
    """Each point carries its rank, since colours alone do not tell so many apart."""
    figure, axes = style.panels([""] * len(costs), y=_SCORE, height=2.8, sharey=True)
    looks = {arch: look._replace(linestyle="") for arch, look in style.looks(results).items()}
    for ax, cost in zip(axes, costs, strict=True):
        for row, at in zip(table.itertuples(), table[cost], strict=True):
            marks.with_intervals(ax, [at], [(row.score, row.low, row.high)], looks[row.arch])
            ax.annotate(str(row.rank), (at, row.score), xytext=(4, 1), textcoords="offset points", size=6.5)
        ax.set_xlabel(COSTS[cost])
        style.log_scale(ax, "x", table[cost])
        marks.draw_front(ax, table[cost].to_numpy(), table.score.to_numpy())
    entries = {f"{row.rank}. {row.arch}": looks[row.arch] for row in table.itertuples()}
    style.legend(figure, entries | {"Pareto front": marks.FRONT_LINE})
    return figure


@style.styled
def memory_profile(results: Results, table: pd.DataFrame) -> Figure:
    """A panel for each kind in `tables.memory_profile`."""
    archs, kinds, looks = results.scored_archs, list(dict.fromkeys(table.kind)), style.looks(results)
    figure, axes = style.panels([kind.capitalize() for kind in kinds], x="Normalised score", **style.row_sizes(archs))
    for ax, kind in zip(axes, kinds, strict=True):
        style.name_rows(ax, archs)
        ax.set_xlim(min(table.score.min(), 0) - 0.03, max(table.score.max(), 1) + 0.03)
        for row in table[table.kind == kind].itertuples():
            marks.row_interval(ax, archs.index(row.arch), row.score, row.low, row.high, looks[row.arch])
    return figure
