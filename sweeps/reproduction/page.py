"""A reproduction's report: the verdict, our curve over the published band, and the checkpoints."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from analysis import text
from analysis.importers import LoggedRun
from analysis.plots import style
from analysis.reporting.page import Block, Bullets, Code, Paragraph, Plot, Section, Table, write_page
from analysis.results import Results
from sweeps.reproduction.target import Protocol, Target
from sweeps.reproduction.verdict import Verdict, seed_curves, values_at
from sweeps.space import dump_document

_PUBLISHED = style.Look(style.INK, "o", "none")
_AUTHORS = style.Look("#999999", "none")


def write_report(protocol: Protocol, verdict: Verdict, results: Results, logs: list[LoggedRun], out: Path) -> Path:
    target = protocol.target
    launch = results.launches.iloc[0]
    sections = [
        Section("Verdict", _evidence(target, verdict, results, logs)),
        Section("Source", [Paragraph(target.citation), Paragraph(f"Metric: {target.definition}")]),
        Section("Known departures from the original", [Bullets(list(target.departures))]),
        Section(
            "Protocol",
            [
                Code("Command", launch.command),
                Code("Space", dump_document(protocol.space.document)),
                Code("Versions and hardware", f"{launch.versions}\n{launch.hardware}"),
            ],
        ),
    ]
    return write_page(target.title, sections, out)


def shown_checkpoints(target: Target, table: pd.DataFrame) -> pd.DataFrame:
    digits = 1 if table.published.abs().max() >= 20 else 3

    def numbers(column: pd.Series) -> list[str]:
        return [text.number(value, digits) for value in column]

    def with_spread(mean: pd.Series, sd: pd.Series) -> list[str]:
        return [f"{a} \N{PLUS-MINUS SIGN} {b}" for a, b in zip(numbers(mean), numbers(sd), strict=True)]

    shown = {"Environment": table.env, "Architecture": table.arch} if len(target.published) > 1 else {}
    shown |= {
        "Steps": [text.number(steps, 0) for steps in table.steps],
        "Published": with_spread(table.published, table.published_sd),
        "Ours": with_spread(table.ours, table.our_sd),
        "Gap": numbers(table.gap),
        "Allowed": numbers(table.allowed),
        "Reached" if target.claim == "reach" else "Within": np.where(table.within, "yes", "no"),
    }
    if target.claim == "reach":
        shown["Of published steps"] = [text.percent(share) for share in table.share_of_published_steps]
    return pd.DataFrame(shown)


def _evidence(target: Target, verdict: Verdict, results: Results, logs: list[LoggedRun]) -> Iterator[Block]:
    yield Paragraph(verdict.sentence)
    caption = "Our mean over seeds, between the lowest and the highest seed. Grey is the gap that the rule allows."
    yield Plot("curves", caption, _figure(target, verdict, results, logs))
    caption = "Means and standard deviations over seeds. The gap is ours less the published mean."
    yield Table("checkpoints", caption, verdict.checkpoints, shown_checkpoints(target, verdict.checkpoints))


@style.styled
def _figure(target: Target, verdict: Verdict, results: Results, logs: list[LoggedRun]) -> Figure:
    """A cell of the space without published figures is a control, drawn in its environment's panels."""
    judged = [(cell.arch, cell.env) for cell in target.published]
    titles = [f"{arch} on {env}" for arch, env in judged]
    figure, axes = style.panels(titles, "Environment steps", "Return", height=2.4 if len(judged) == 1 else 1.9)
    looks = {arch: look._replace(marker="none") for arch, look in style.looks_for(results.archs).items()}
    column = target.metric if target.published[0].curve else "return_last100"
    for ax, (arch, env) in zip(axes, judged, strict=True):
        rows = verdict.checkpoints[(verdict.checkpoints.arch == arch) & (verdict.checkpoints.env == env)]
        band = (rows.published - rows.allowed, rows.published + rows.allowed)
        if len(rows) > 1:
            ax.fill_between(rows.steps, *band, color=style.INK, alpha=0.15, linewidth=0)
        else:
            ax.axhspan(band[0].item(), band[1].item(), color=style.INK, alpha=0.15, linewidth=0)
        for log in logs:
            ax.plot(log.curve.steps, log.curve.return_mean, color=_AUTHORS.color, linewidth=0.5, scalex=False)
        for cell in results.cells:
            if cell == (arch, env) or (cell[1] == env and cell not in judged):
                _draw_seeds(ax, seed_curves(results, *cell, column), looks[cell[0]])
        ax.plot(rows.steps, rows.published, **_PUBLISHED._asdict(), markersize=3)
        style.compact_ticks(ax.xaxis)
    ours = {f"ours: {arch}": look for arch, look in looks.items()}
    style.legend(figure, {"published": _PUBLISHED, **ours, **({"the authors' logs": _AUTHORS} if logs else {})})
    return figure


def _draw_seeds(ax: Axes, curves: list[pd.Series], look: style.Look) -> None:
    if curves:
        steps = curves[0].index.to_numpy()
        values = np.array([values_at(curve, steps) for curve in curves])
        ax.fill_between(steps, values.min(axis=0), values.max(axis=0), color=look.color, alpha=0.2, linewidth=0)
        ax.plot(steps, values.mean(axis=0), **look._asdict())
