"""Scores by kind of memory and against a task's delay, and how much memory the trained policies lean on."""

from collections.abc import Iterator, Sequence
from functools import partial

import pandas as pd
from matplotlib.figure import Figure

from analysis import tables, text
from analysis.findings import Findings
from analysis.plots import across, settings
from analysis.reporting.page import Block, Plot, Table, paged
from analysis.reporting.sections.hyperparameters import grid_plots
from analysis.tables import grids

_PROBES = {
    "memory_wipe": ("Steps between wipes", "never", "with their memory wiped every so many steps"),
    "memory_length": ("Attention window", "own", "with other attention windows than their own"),
}


def blocks(findings: Findings) -> Iterator[Block]:
    results = findings.results
    yield from _profile(findings)
    yield from grid_plots(results, "memory", grids.env_lines(results, delays=True))
    extras = tables.extra_scores(results)
    for kind, (x, plain, how) in _PROBES.items():
        rows = extras[extras.kind == kind]
        caption = (
            f"The test runs' policies scored {how}: mean and 95% interval. This is outside what they trained on. "
            "It shows what a trained policy relies on, not what the architecture could learn."
        )
        yield from paged(kind, caption, list(dict.fromkeys(rows.env)), partial(_probe, findings, rows, x, plain))
        if kind == "memory_wipe" and len(rows):
            yield _wipe_table(findings, rows)


def _profile(findings: Findings) -> Iterator[Block]:
    table = tables.memory_profile(findings.results)
    if table.kind.nunique() > 1:
        caption = (
            "Each architecture's profile: its mean normalised score on the tasks of each kind of memory, with a 95% "
            "interval. Tasks differ in how hard they are, so compare architectures within a kind."
        )
        yield Plot("memory_profile", caption, partial(across.memory_profile, findings.results, table))
        shown = {"Architecture": findings.results.scored_archs}
        shown |= {
            str(kind).capitalize(): [text.number(score, 2) for score in own.score]
            for kind, own in table.groupby("kind", sort=False)
        }
        yield Table("memory_profile", "Mean normalised score by kind of memory.", table, pd.DataFrame(shown))


def _probe(findings: Findings, rows: pd.DataFrame, x: str, plain: str, envs: Sequence[str]) -> Figure:
    return settings.probe(findings.results, rows[rows.env.isin(envs)], x, plain)


def _wipe_table(findings: Findings, rows: pd.DataFrame) -> Table:
    cells = findings.scores.merge(rows[["arch", "env"]].drop_duplicates())
    means = {(row.arch, row.env, row.label): row.mean for row in rows.itertuples()}
    shown = {"Environment": cells.env, "Architecture": cells.arch}
    for every in sorted(set(rows.label), key=float):
        wiped = cells.assign(mean=[means.get((row.arch, row.env, every)) for row in cells.itertuples()])
        shown[every] = findings.numbers(wiped, "mean")
    shown["never"] = findings.numbers(cells, "mean")
    caption = "Mean return by the steps between wipes of the memory, outside what the policies trained on."
    return Table("memory_wipe", caption, rows, pd.DataFrame(shown))
