"""The report: one page, with a file for each table and figure."""

from collections.abc import Iterable
from pathlib import Path

from analysis.errors import InputError
from analysis.loading import load
from analysis.reporting.findings import Findings
from analysis.reporting.page import Section, write_page
from analysis.reporting.sections import (
    across,
    answer,
    cost,
    curves,
    hyperparameters,
    memory,
    provenance,
    scores,
    throughput,
    training,
)

SECTIONS = {
    "The answer": answer.blocks,
    "Scores": scores.blocks,
    "Did training work?": training.blocks,
    "Across environments": across.blocks,
    "Learning curves": curves.blocks,
    "Memory": memory.blocks,
    "Hyperparameters": hyperparameters.blocks,
    "Cost": cost.blocks,
    "Throughput": throughput.blocks,
    "Provenance": provenance.blocks,
}


def write_report(dirs: str | Path | Iterable[str | Path], out: str | Path | None = None) -> Path:
    """Report on one or more results folders, by default into `report/` in the first. Returns the `index.html`."""
    folders = [Path(dirs)] if isinstance(dirs, str | Path) else [Path(folder) for folder in dirs]
    if not folders:
        raise InputError("A report needs at least one results folder.")
    findings = Findings(load(*folders))
    stores = findings.results.meta
    title = " + ".join(dict.fromkeys(str(meta.get("name") or label) for label, meta in stores.items()))
    if any(meta.get("quick") for meta in stores.values()):
        title += " (smoke run)"
    sections = [Section(heading, blocks(findings)) for heading, blocks in SECTIONS.items()]
    return write_page(title, sections, Path(out) if out else folders[0] / "report")
