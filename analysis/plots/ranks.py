"""The table of `analysis.ranking`, by itself and against cost."""

from collections.abc import Sequence

import pandas as pd
from matplotlib import ticker
from matplotlib.figure import Figure

from analysis.plots import marks, style
from analysis.plots.per_task import COSTS
from analysis.results import Results

_SCORE = "Mean normalised score"


@style.styled
def ranks(results: Results, table: pd.DataFrame) -> Figure:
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
def against_cost(results: Results, table: pd.DataFrame, costs: Sequence[str]) -> Figure:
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
