"""The report: one page with a file for each table and figure, and the same tables and figures in Python."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd
from matplotlib.figure import Figure

from analysis import loading, text
from analysis.errors import InputError
from analysis.files import report_folder
from analysis.findings import Findings
from analysis.labels import Labels, Names, rows_of
from analysis.plots.picking import pick
from analysis.plots.style import draw_on
from analysis.reporting.page import Block, Paragraph, Plot, Section, Table, inline_html, with_file_names, write_page
from analysis.reporting.paper import PaperTable
from analysis.reporting.sections import (
    across,
    answer,
    beyond,
    cost,
    curves,
    horizons,
    hyperparameters,
    memory,
    method,
    provenance,
    ranking,
    scores,
    sizes,
    throughput,
    training,
)
from analysis.results import Results
from analysis.tables.settings import with_settings

SECTIONS = {
    "The answer": answer.blocks,
    "Horizons": horizons.blocks,
    "How big?": sizes.blocks,
    "Ranking": ranking.blocks,
    "Scores": scores.blocks,
    "Train short, test long": beyond.blocks,
    "Did training work?": training.blocks,
    "Across environments": across.blocks,
    "Learning curves": curves.blocks,
    "Memory": memory.blocks,
    "Hyperparameters": hyperparameters.blocks,
    "Cost": cost.blocks,
    "Throughput": throughput.blocks,
    "Method and caveats": method.blocks,
    "Provenance": provenance.blocks,
}
# What a notebook shows unasked.
INLINE = ("The answer", "Horizons", "How big?", "Ranking", "Scores", "Train short, test long", "Learning curves")
B = TypeVar("B", Table, Plot)


class Report(Results):
    """The tables of the stores, and by name every table and figure that a section yields."""

    @property
    def tables(self) -> list[str]:
        """The names that `table` takes."""
        return [*_blocks(Table, self._sections), "runs"]

    @property
    def figures(self) -> list[str]:
        """The names that `figure` takes."""
        return list(_blocks(Plot, self._sections))

    def table(self, name: str = "scores", *, archs: Names = None, envs: Names = None) -> pd.DataFrame:
        """The report's NAME.csv, or `runs`, with a column for each setting. `archs` and `envs` pick rows."""
        if name not in self.tables:
            raise ValueError(f"These results have no table {name!r}. Choose from {self.tables}.")
        table = self._findings.results.runs if name == "runs" else _blocks(Table, self._sections)[name].data
        for kind, wanted in (("arch", archs), ("env", envs)):
            table = rows_of(table, kind, self._labels.find(kind, wanted))
        return with_settings(self._labels.removed(table), self.cells)

    def figure(self, name: str = "scores", *, archs: Names = None, envs: Names = None, ax: Any = None) -> Figure:
        """The report's figures/NAME.pdf, of all or of some. `ax` is your own axes, one for each panel."""
        if name not in self.figures:
            raise ValueError(f"These results have no figure {name!r}. Choose from {self.figures}.")
        plots = _blocks(Plot, self._sections)
        if archs is not None or envs is not None:
            findings = self._findings_of(self._labels.find("arch", archs), self._labels.find("env", envs))
            title = next(section.title for section in self._sections if name in _blocks(Plot, [section]))
            plots = _blocks(Plot, with_file_names([Section(title, SECTIONS[title](findings))]))
            if name not in plots:
                raise ValueError(
                    f"There is no figure {name!r} of these alone. Pick more architectures or environments."
                )
        return draw_on(ax, plots[name].draw)

    def paper_table(self, *, archs: Names = None, envs: Names = None) -> PaperTable:
        """The report's scores.tex, of all or of some. `str` gives its LaTeX."""
        return PaperTable(self._findings, self._labels.find("arch", archs), self._labels.find("env", envs))

    def write(self, out: str | Path) -> Path:
        """Write the report into this folder. Returns the `index.html`."""
        title = " + ".join(dict.fromkeys(str(meta.get("name") or label) for label, meta in self.meta.items()))
        if any(meta.get("quick") for meta in self.meta.values()):
            title += " (smoke run)"

        def for_programs(block: Block) -> Block:
            return replace(block, data=self._labels.removed(block.data)) if isinstance(block, Table) else block

        sections = [Section(section.title, map(for_programs, section.blocks)) for section in self._sections]
        return write_page(title, sections, Path(out))

    def _repr_html_(self) -> str:
        offers = {"table": self.tables, "figure": self.figures}
        more = [Paragraph(f".{kind}(name) gives {text.listing(names, 99)}.") for kind, names in offers.items() if names]
        return inline_html([*(each for each in self._sections if each.title in INLINE), Section("More", more)])

    def _findings_of(self, archs: list[str] | None, envs: list[str] | None) -> Findings:
        """Of these alone, worked out once for all the figures of them."""
        if (key := str((archs, envs))) not in self._picked:
            whole = self._findings
            found = self._picked[key] = Findings(pick(whole.results, archs, envs))
            if found.results.shared_envs == whole.results.shared_envs:
                found.verdicts = whole.verdicts  # with the correction for every pair that was compared
        return self._picked[key]

    @cached_property
    def _picked(self) -> dict[str, Findings]:
        return {}

    @cached_property
    def _labels(self) -> Labels:
        return Labels(self)

    @cached_property
    def _findings(self) -> Findings:
        return Findings(self._labels.applied(self))

    @cached_property
    def _sections(self) -> list[Section]:
        return with_file_names(Section(title, blocks(self._findings)) for title, blocks in SECTIONS.items())


def _blocks(kind: type[B], sections: Iterable[Section]) -> dict[str, B]:
    return {block.name: block for section in sections for block in section.blocks if isinstance(block, kind)}


def load(folder: str | Path, *more: str | Path, curves: bool = True) -> Report:
    """Read one results folder, or several as one. `curves=False` leaves that table empty, which is much faster."""
    return Report(**loading.load(folder, *more, curves=curves).parts())


def write_report(dirs: str | Path | Iterable[str | Path], out: str | Path | None = None) -> Path:
    """Report on one or more results folders, by default into `report/` in the first. Returns the `index.html`."""
    folders = [Path(dirs)] if isinstance(dirs, str | Path) else [Path(folder) for folder in dirs]
    if not folders:
        raise InputError("A report needs at least one results folder.")
    return load(*folders).write(out or report_folder(folders[0]))
