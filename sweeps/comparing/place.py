"""Trains one core under a stored sweep's protocol, and ranks it among that sweep's architectures."""

from collections.abc import Sequence
from pathlib import Path
from statistics import mode
from typing import Any

from analysis import text
from analysis.errors import InputError
from analysis.findings import Findings
from analysis.loading import load
from analysis.reporting import write_report
from analysis.results import ALL
from sweeps import terminal
from sweeps.search.sweep import run_sweep
from sweeps.space.document import Document
from sweeps.space.stored import read_stored_space
from sweeps.summary import print_problems, print_ranking, read_sweep


def place(core: str, among: Path, name: str | None, out: Path | None, options: Sequence[str], **launch: Any) -> int:
    """`options` change the new architecture alone, so that its tasks and budget stay the others'."""
    name = name or core.rpartition(":")[2]
    stored = read_stored_space(among)
    if name in stored.document["archs"]:
        raise InputError(f"{among} already has an architecture named {name}. Give yours another with --name.")
    if stored.quick:
        raise InputError(f"{among} is a --quick run, whose scores mean nothing. Give a whole sweep as --among.")
    if out is not None and out.resolve() == among.resolve():
        raise InputError(f"--out would replace the sweep in {among}. Choose another folder.")
    overrides = [f"archs.{name}.{option}" for option in options]
    space = _alone(stored.document, name, core)
    result = run_sweep(space, out, overrides=overrides, summary=False, report=False, **launch)
    if launch.get("dry_run"):
        return 0
    print_problems(read_sweep(result.folder))
    if result.missing:
        return result.exit_code
    findings = Findings(load(among, result.folder))
    print_ranking(findings)
    for line in _standing(findings, load(result.folder, curves=False).archs):
        terminal.say(line)
    terminal.say(f"Report: {write_report([among, result.folder], result.folder / 'report')}")
    return 0


def _alone(document: Document, name: str, core: str) -> Document:
    """The space with this core in place of its architectures, at their number of parameters if they have one."""
    entry: Document = {"core": core}
    counts = [arch.get("params") for arch in document["archs"].values() if arch]
    if matched := [count for count in counts if isinstance(count, int | float | str)]:
        entry["params"] = mode(matched)
    shared = {key: value for key, value in document.items() if key != "compare"}
    return shared | {"name": text.slug(f"place-{name}"), "archs": {name: entry}}


def _standing(findings: Findings, placed: list[str]) -> list[str]:
    openings = {"better": "is better than", "unclear": "cannot be told from", "worse": "is worse than"}
    lines = []
    for arch in placed:
        for verdict, opening in openings.items():
            others = [each for each in findings.results.archs if findings.verdicts.get((arch, each, ALL)) == verdict]
            if others:
                lines.append(f"{arch} {opening} {text.listing(map(findings.name, others), most=len(others))}.")
    return lines
