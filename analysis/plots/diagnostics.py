"""The diagnostics of the test runs, against steps."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from analysis.plots import style
from analysis.results import Results

TITLES = {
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


def recorded(results: Results, env: str) -> list[str]:
    curves = _curves(results, env)
    return [column for column in TITLES if curves[column].notna().any()]


@style.styled
def diagnostics(results: Results, env: str) -> Figure:
    """One panel for each diagnostic that was recorded, with each architecture's median over seeds."""
    if not (columns := recorded(results, env)):
        raise ValueError(f"No test run on {env} has diagnostics")
    figure, axes = style.panels([TITLES[column] for column in columns], x="Environment steps", height=1.45)
    looks = {arch: look._replace(marker="") for arch, look in style.looks(results).items()}
    by_arch = dict(list(_curves(results, env).groupby("arch")))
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


def _curves(results: Results, env: str) -> pd.DataFrame:
    runs = results.seeds.loc[results.seeds.env == env, ["run_id", "arch"]]
    return results.curves[["run_id", "steps", *TITLES]].merge(runs, on="run_id")
