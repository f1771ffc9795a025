"""A reproduction's report: the verdict, our curve over the published band, and the checkpoints."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from analysis import text
from analysis.importers import LoggedRun
from analysis.plots import style
from analysis.reporting.page import Block, Bullets, Code, Paragraph, Plot, Section, Table, write_page
from analysis.results import Results
from sweeps.reproduction.target import CURVE_METRICS, Protocol, TargetFile
from sweeps.reproduction.verdict import WORDS, Verdict, seed_curves, values_at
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


def write_overview(verdicts: dict[str, Verdict], targets: dict[str, TargetFile], out: Path) -> Path:
    """One page for all `targets`, of which those without a verdict were skipped."""
    rows = [
        (name, target.title, verdicts[name].sentence if name in verdicts else f"Skipped: {target.cost}.")
        for name, target in targets.items()
    ]
    shown = pd.DataFrame(rows, columns=["Target", "What it checks", "Verdict"])
    data = shown.set_axis(["target", "title", "verdict"], axis=1)
    data["passed"] = data.target.map({name: verdict.passed for name, verdict in verdicts.items()})
    caption = "Each target's own folder has its curves, its protocol and its departures from the original."
    sections = [Section("Verdicts", [Table("verdicts", caption, data, shown, paper=("Target", "Verdict"))])]
    sections += [Section(name, _tables(targets[name], verdict, f"{name}_")) for name, verdict in verdicts.items()]
    return write_page("Published results", sections, out)


def shown_checkpoints(target: TargetFile, table: pd.DataFrame) -> pd.DataFrame:
    digits = 1 if table.published.abs().min() >= 20 else 3

    def numbers(column: pd.Series) -> list[str]:
        return [text.number(value, digits) for value in column]

    def with_spread(mean: pd.Series, sd: pd.Series) -> list[str]:
        return [f"{a} \N{PLUS-MINUS SIGN} {b}" for a, b in zip(numbers(mean), numbers(sd), strict=True)]

    shown: dict[str, Any] = {"Environment": table.env, "Architecture": table.arch} if len(target.judged) > 1 else {}
    shown["Steps"] = [text.number(steps, 0) for steps in table.steps]
    if target.claim == "pass":
        shown |= {"Threshold": numbers(table.published), "Our highest": numbers(table.ours)}
        shown["Each seed crosses at"] = table.seed_steps.str.replace(" ", ", ")
    else:
        is_known = table.published_sd.any()  # a target may not know it
        shown["Published"] = with_spread(table.published, table.published_sd) if is_known else numbers(table.published)
        shown["Ours"] = with_spread(table.ours, table.our_sd)
        shown |= {"Gap": numbers(table.gap), "Allowed": numbers(table.allowed)}
    if "test_score" in table:
        shown["Our final test score"] = numbers(table.test_score)
    heading = "Within" if target.claim == "reproduce" else WORDS[target.claim].capitalize()
    shown[heading] = np.where(table.within, "yes", "no")
    if target.claim == "reach" and target.published_steps:
        shown["Of published steps"] = [text.percent(share) for share in table.share_of_published_steps]
    return pd.DataFrame(shown)


def _evidence(target: TargetFile, verdict: Verdict, results: Results, logs: list[LoggedRun]) -> Iterator[Block]:
    yield Paragraph(verdict.sentence)
    rule = "The black line is the threshold." if target.claim == "pass" else "Grey is the gap that the rule allows."
    caption = f"Our mean over seeds, between the lowest and the highest seed. {rule}"
    yield Plot("curves", caption, lambda: _figure(target, verdict, results, logs))
    yield from _tables(target, verdict)


def _tables(target: TargetFile, verdict: Verdict, prefix: str = "") -> Iterator[Table]:
    caption = "Means and standard deviations over seeds. The gap is ours less the published mean."
    if target.claim == "pass":
        caption = "The mean over seeds of each one's highest value, and the step at which each crosses the threshold."
    yield Table(f"{prefix}checkpoints", caption, verdict.checkpoints, shown_checkpoints(target, verdict.checkpoints))
    if len(verdict.controls):
        caption = "The controls, which must miss the same figures."
        yield Table(f"{prefix}controls", caption, verdict.controls, shown_checkpoints(target, verdict.controls))


@style.styled
def _figure(target: TargetFile, verdict: Verdict, results: Results, logs: list[LoggedRun]) -> Figure:
    """A control, or any cell without published figures, is drawn in its environment's panels."""
    judged = [(cell.arch, cell.env) for cell in target.published]
    titles = [f"{arch} on {env}" for arch, env in judged]
    figure, axes = style.panels(titles, "Environment steps", "Return", height=2.4 if len(judged) == 1 else 1.9)
    looks = {arch: look._replace(marker="none") for arch, look in style.looks_for(results.archs).items()}
    column = target.metric if target.metric in CURVE_METRICS else "return_last100"
    for ax, published in zip(axes, target.published, strict=True):
        arch, env = published.arch, published.env
        rows = verdict.checkpoints[(verdict.checkpoints.arch == arch) & (verdict.checkpoints.env == env)]
        _draw_rule(ax, rows)
        for log in logs:
            ax.plot(log.curve.steps, log.curve.return_mean, color=_AUTHORS.color, linewidth=0.5, scalex=False)
        for cell in results.cells:
            if cell[1] == env and (cell[0] in (arch, published.control) or cell not in judged):
                _draw_seeds(ax, seed_curves(results, *cell, column), looks[cell[0]])
        ax.plot(rows.steps, rows.published, **_PUBLISHED._asdict(), markersize=3)
        style.compact_ticks(ax.xaxis)
    ours = {f"ours: {arch}": look for arch, look in looks.items()}
    style.legend(figure, {"published": _PUBLISHED, **ours, **({"the authors' logs": _AUTHORS} if logs else {})})
    return figure


def _draw_rule(ax: Axes, rows: pd.DataFrame) -> None:
    if "allowed" not in rows:
        ax.axhline(rows.published.item(), color=style.INK, linewidth=0.8)
        return
    band = (rows.published - rows.allowed, rows.published + rows.allowed)
    if len(rows) > 1:
        ax.fill_between(rows.steps, *band, color=style.INK, alpha=0.15, linewidth=0)
    else:
        ax.axhspan(band[0].item(), band[1].item(), color=style.INK, alpha=0.15, linewidth=0)


def _draw_seeds(ax: Axes, curves: list[pd.Series], look: style.Look) -> None:
    if curves:
        steps = curves[0].index.to_numpy()
        values = np.array([values_at(curve, steps) for curve in curves])
        ax.fill_between(steps, values.min(axis=0), values.max(axis=0), color=look.color, alpha=0.2, linewidth=0)
        ax.plot(steps, values.mean(axis=0), **look._asdict())
