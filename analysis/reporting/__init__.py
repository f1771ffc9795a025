"""The report."""

from collections.abc import Iterable
from pathlib import Path

from analysis import tables
from analysis.reporting.page import Section, Table, write_page
from analysis.results import load


def write_report(dirs: str | Path | Iterable[str | Path], out: str | Path | None = None) -> Path:
    folders = [Path(dirs)] if isinstance(dirs, str | Path) else [Path(folder) for folder in dirs]
    section = Section("Scores", [Table("scores", "Test scores.", tables.scores(load(*folders)))])
    return write_page("Report", [section], Path(out) if out else folders[0] / "report")
