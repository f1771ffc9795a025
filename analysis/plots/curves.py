"""The test runs' learning curves and diagnostics."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from analysis.plots import marks, style
from analysis.results import Results
from analysis.scale import ScoreRange
from analysis.stats.intervals import on_common_grid, student_half_width

X_LABELS = {"steps": "Environment steps", "seconds": "Training time (s)"}
Curve = tuple[np.ndarray, np.ndarray]
DIAGNOSTICS = {
    "episode_length": "Episode length",
    "entropy": "Entropy",
    "value_loss": "Value loss",
    "explained_variance": "Explained variance",
    "approx_kl": "Approximate KL",
    "clip_fraction": "Clip fraction",
    "grad_norm": "Gradient norm",
}
_LOGARITHMIC = ("value_loss", "approx_kl", "grad_norm")
_MOST_POINTS = 150


@style.styled
def learning_curves(results: Results, envs: Sequence[str] | None = None, x: str = "steps") -> Figure:
    """The mean training return against `steps` or `seconds`, with its 95% interval."""
    if x not in X_LABELS:
        raise ValueError(f"x must be 'steps' or 'seconds', not {x!r}")
    available = envs_with_curves(results, x)
    envs = [env for env in marks.chosen_envs(results, envs) if env in available]
    if not envs:
        raise ValueError(f"No test run has a curve against {x}")
    figure, axes = style.panels(envs, x=X_LABELS[x], y="Training return")
    looks = {arch: look._replace(marker="") for arch, look in style.looks(results).items()}
    drawn = set()
    for ax, env in zip(axes, envs, strict=True):
        for arch in results.archs:
            seeds = results.seeds_of(arch, env)
            finished = _unit_curves(results, seeds[seeds.status == "done"], x)
            diverged = _curves(results, seeds[seeds.status == "diverged"], x)
            if finished:
                draw_mean(ax, finished, looks[arch], results.ranges[env], shade=0.17 if len(looks) <= 5 else 0.08)
            for at, returns in diverged:
                ax.plot(at, returns, color=looks[arch].color, linewidth=0.6, marker="x", markevery=[-1])
            drawn |= {arch} if finished or diverged else set()
        ax.set_xlim(left=0)
        ax.locator_params(axis="x", nbins=4)
        style.compact_ticks(ax.xaxis)
    style.legend(figure, {arch: looks[arch] for arch in results.archs if arch in drawn})
    return figure


def envs_with_curves(results: Results, x: str) -> list[str]:
    by_env = results.seeds.groupby("env").run_id.agg(list)
    return [env for env in results.envs if any(results.curve(run_id, x) for run_id in by_env.get(env, []))]


def draw_mean(
    ax: Axes, curves: Sequence[Curve], look: style.Look, span: ScoreRange | None = None, shade: float = 0.17
) -> None:
    """The mean and its interval where every seed has data. A seed that runs well past that goes on as a thin line."""
    grid, values = on_common_grid(curves, points=300)
    if len(grid):
        mean = values.mean(axis=0)
        line = look._replace(marker="o" if len(grid) == 1 else "")._asdict()
        sns.lineplot(x=grid, y=mean, estimator=None, sort=False, ax=ax, **line)
        if len(curves) > 1:
            band = marks.clipped(mean + np.outer([-1, 1], student_half_width(values)), span, mean)
            ax.fill_between(grid, *band, color=look.color, alpha=shade, linewidth=0)
    for x, y in curves:
        beyond = x >= (grid[-1] if len(grid) else -np.inf)
        if not len(grid) or x[-1] > 1.25 * grid[-1]:
            ax.plot(x[beyond], y[beyond], "-" if beyond.sum() > 1 else ".", color=look.color, linewidth=0.5, alpha=0.7)


def _curves(results: Results, runs: pd.DataFrame, x: str) -> list[Curve]:
    return [curve for run_id in runs.run_id if (curve := results.curve(run_id, x))]


def _unit_curves(results: Results, runs: pd.DataFrame, x: str) -> list[Curve]:
    """One for each search or seed. A search's is the mean of its test runs'."""
    by_unit = (_curves(results, own, x) for _, own in runs.groupby(np.array(results.unit_ids(runs)), sort=False))
    grids = (on_common_grid(curves, points=10_000) for curves in by_unit if curves)
    return [(grid, values.mean(axis=0)) for grid, values in grids if len(grid)]


def recorded_diagnostics(results: Results, env: str) -> list[str]:
    curves = _diagnostics_on(results, env)
    return [column for column in DIAGNOSTICS if curves[column].notna().any()]


@style.styled
def diagnostics(results: Results, env: str) -> Figure:
    """One panel for each diagnostic that was recorded, with each architecture's median over seeds."""
    if not (columns := recorded_diagnostics(results, env)):
        raise ValueError(f"No test run on {env} has diagnostics")
    figure, axes = style.panels([DIAGNOSTICS[column] for column in columns], x="Environment steps", height=1.45)
    looks = {arch: look._replace(marker="") for arch, look in style.looks(results).items()}
    by_arch = dict(list(_diagnostics_on(results, env).groupby("arch")))
    for arch, curves in by_arch.items():
        medians = curves.groupby(pd.cut(curves.steps, _MOST_POINTS), observed=True)[["steps", *columns]].median()
        for ax, column in zip(axes, columns, strict=True):
            line = medians[["steps", column]].dropna()
            ax.plot(line.steps, line[column], **looks[arch]._asdict(), linewidth=1)
    for ax, column in zip(axes, columns, strict=True):
        ax.set_xlim(left=0)
        ax.locator_params(axis="x", nbins=4)
        style.compact_ticks(ax.xaxis)
        if column in _LOGARITHMIC and ax.dataLim.y1 > 0:
            style.log_scale(ax, "y", [y for line in ax.lines for y in np.ravel(line.get_ydata())])
        elif column == "explained_variance":
            ax.set_ylim(-0.25, 1.05)
    style.legend(figure, {arch: looks[arch] for arch in results.archs if arch in by_arch})
    return figure


def _diagnostics_on(results: Results, env: str) -> pd.DataFrame:
    runs = results.seeds.loc[results.seeds.env == env, ["run_id", "arch"]]
    return results.curves[["run_id", "steps", *DIAGNOSTICS]].merge(runs, on="run_id")
