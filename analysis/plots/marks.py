"""The marks that several figures share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.transforms import ScaledTranslation

from analysis import tables
from analysis.plots.style import INK, Look
from analysis.results import Baselines, Results
from analysis.scale import ScoreRange
from analysis.stats.intervals import mean_interval

SOLVED_LINE = Look("#999999", "", (0, (1, 2)))
RANDOM_LINE = Look("#999999", "", (0, (4, 2)))
CEILING_LINE = Look(INK, "", (0, (5, 1.5, 1, 1.5)))
FRONT_LINE = Look(INK, "", (0, (3, 2)))


def chosen_envs(results: Results, envs: Sequence[str] | None) -> list[str]:
    scored = {env for _, env in results.samples}
    known = [env for env in results.envs if env in scored]
    if not known or (envs is not None and not set(envs) <= scored):
        raise ValueError(f"Test scores exist only for these environments: {known}")
    return list(envs or known)


def estimate(results: Results, arch: str, env: str) -> tuple[float, float, float]:
    """A cell's mean and its interval."""
    sample = results.samples[arch, env]
    return float(sample.mean()), *mean_interval(sample, results.bounds.get(env))


def clipped(values: Any, span: ScoreRange | None, means: Any) -> Any:
    """An interval's ends, cut to a declared range but never past the means."""
    if span is None or not span.declared:
        return values
    return np.clip(values, np.minimum(span.least, means), np.maximum(span.high, means))


def row_interval(ax: Axes, row: float, value: float, low: float, high: float, look: Look) -> None:
    ax.plot([low, high], [row, row], color=look.color, linewidth=2, solid_capstyle="butt")
    ax.plot(value, row, color=look.color, marker=look.marker, markersize=5.5, markeredgecolor="white", mew=0.5)


def with_intervals(ax: Axes, x: Any, estimates: Any, look: Look, *, hollow: bool = False, nudge: float = 0) -> None:
    """Points with vertical intervals, joined in order of x. `estimates` has a (value, low, high) for each.

    `nudge` moves them sideways by that many printer's points, so that several lines' intervals stay apart.
    """
    order = np.argsort(x, kind="stable")
    x, (values, lows, highs) = np.array(x, float)[order], np.array(estimates, float)[order].T
    bars = ax.vlines(x, lows, highs, color=look.color, linewidth=1, alpha=0.7)
    (line,) = ax.plot(x, values, **look._asdict(), markerfacecolor="white" if hollow else look.color, zorder=3)
    for artist in (bars, line):
        artist.set_transform(ax.transData + ScaledTranslation(nudge / 72, 0, ax.figure.dpi_scale_trans))


def nudges(count: int) -> np.ndarray:
    return (np.arange(count) - (count - 1) / 2) * min(2.0, 10 / count)


def row_bar(ax: Axes, row: float, value: float, low: float, high: float, look: Look) -> None:
    """Unlike a marker, a tick hides no narrow interval."""
    if np.isfinite(low):
        ax.barh(row, high - low, left=low, height=0.55, color=look.color, alpha=0.45, linewidth=0)
    ax.vlines(value, row - 0.275, row + 0.275, color=look.color, linewidth=1.3)


def mark_solved(ax: Axes, span: ScoreRange, which: str = "y") -> bool:
    if span.declared:
        line = ax.axhline if which == "y" else ax.axvline
        line(span.solved, color=SOLVED_LINE.color, linestyle=SOLVED_LINE.linestyle, linewidth=0.9)
    return span.declared


def mark_baselines(ax: Axes, own: Baselines) -> dict[str, Look]:
    """Vertical lines for those that are known. Returns their entries for a legend."""
    lines = {"Random policy": (own.random.mean, RANDOM_LINE)} if own.random else {}
    if own.ceiling is not None:
        lines["Full-state ceiling"] = (own.ceiling.mean(), CEILING_LINE)
    for score, look in lines.values():
        ax.axvline(score, color=look.color, linestyle=look.linestyle, linewidth=0.9)
    return {name: look for name, (_, look) in lines.items()}


def draw_front(ax: Axes, x: np.ndarray, means: np.ndarray, *, more_is_cheaper: bool = False) -> None:
    """The best score to be had at each cost."""
    costs = -x if more_is_cheaper else x
    front = sorted(np.flatnonzero(tables.pareto_front(costs, means)), key=lambda index: costs[index])
    dearest = ax.get_xlim()[0 if more_is_cheaper else 1]
    line = {**FRONT_LINE._asdict(), "linewidth": 0.7, "zorder": 1}
    ax.step([*x[front], dearest], [*means[front], means[front[-1]]], where="post", **line)
