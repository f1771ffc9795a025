"""Figures. Each takes what `analysis.load` returns, and returns a Matplotlib figure."""

from analysis.plots.across import aggregates, improvement, profiles
from analysis.plots.curves import learning_curves
from analysis.plots.per_task import cost, scores

__all__ = ["aggregates", "cost", "improvement", "learning_curves", "profiles", "scores"]
