"""Figures. Each takes what `analysis.load` returns, with `envs`, `archs` and `ax`, and returns a Matplotlib figure."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

from matplotlib.figure import Figure

from analysis.labels import Labels, Names
from analysis.plots import across, curves, per_task, style
from analysis.plots.picking import pick
from analysis.results import Results

__all__ = ["aggregates", "cost", "improvement", "learning_curves", "profiles", "scores"]


def _public(draw: Callable[..., Figure]) -> Callable[..., Figure]:
    """The caller picks by name, and the figure shows labels."""

    @wraps(draw, assigned=("__name__", "__doc__"))
    def drawing(
        results: Results, envs: Names = None, *x: str, archs: Names = None, ax: Any = None, **options: Any
    ) -> Figure:
        labels = Labels(results)
        picked = pick(labels.applied(results), labels.find("arch", archs), labels.find("env", envs))
        return style.draw_on(ax, partial(draw, picked, *([None, *x] if x else []), **options))

    del drawing.__wrapped__  # so that help() shows these arguments
    return drawing


aggregates, improvement, profiles = map(_public, (across.aggregates, across.improvement, across.profiles))
cost, scores, learning_curves = map(_public, (per_task.cost, per_task.scores, curves.learning_curves))
