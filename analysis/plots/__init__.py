"""Figures. Each takes what `analysis.load` returns, and returns a Matplotlib figure."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

from matplotlib.figure import Figure

from analysis.labels import Labels
from analysis.plots import across, curves, per_task
from analysis.results import Results

__all__ = ["aggregates", "cost", "improvement", "learning_curves", "profiles", "scores"]


def _with_labels(draw: Callable[..., Figure]) -> Callable[..., Figure]:
    """The caller picks environments by name, and the figure shows their labels."""

    @wraps(draw)
    def drawing(results: Results, envs: Sequence[str] | None = None, *args: Any, **kwargs: Any) -> Figure:
        labels = Labels(results)
        chosen = [] if envs is None and not args else [envs and [labels.of["env"].get(env, env) for env in envs]]
        return draw(labels.applied(results), *chosen, *args, **kwargs)

    return drawing


aggregates, improvement, profiles = map(_with_labels, (across.aggregates, across.improvement, across.profiles))
cost, scores, learning_curves = map(_with_labels, (per_task.cost, per_task.scores, curves.learning_curves))
