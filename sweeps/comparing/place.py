"""Trains one core under a stored sweep's protocol, and ranks it among that sweep's architectures."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import mode
from typing import Any

from analysis import fingerprints, text
from analysis.errors import InputError
from analysis.files import report_folder
from analysis.findings import Findings
from analysis.loading import load
from analysis.reporting import write_report
from analysis.results import ALL
from archs.local_imports import files_run_by
from archs.saved_code import link_the_rest
from sweeps import terminal
from sweeps.backends import DEFAULT_BACKEND
from sweeps.search.summary import print_horizons, print_problems, print_ranking, read_sweep
from sweeps.search.sweep import run_sweep
from sweeps.space import load_space
from sweeps.space.document import Document
from sweeps.space.expand import expand
from sweeps.space.screened import with_budget_spent
from sweeps.space.stored import StoredSpace, Vouching, read_stored_space, results_folder
from sweeps.space.user_files import make_references_relative, references_in


def place(core: str, among: Path, name: str | None, out: Path | None, options: Sequence[str], **launch: Any) -> int:
    """`options` change the new architecture alone, so that its tasks and budget stay the others'."""
    name = name or core.rpartition(":")[2]
    stored = read_stored_space(among)
    if name in stored.document["archs"]:
        raise InputError(f"{among} already has an architecture named {name}. Give yours another with --name.")
    if stored.meta["quick"]:
        raise InputError(f"{among} is a --quick run, whose scores mean nothing. Give a whole sweep as --among.")
    if out is not None and out.resolve() == among.resolve():
        raise InputError(f"--out would replace the sweep in {among}. Choose another folder.")
    overrides = [f"archs.{name}.{option}" for option in options]
    vouching = Vouching(launch.get("code"), launch.get("accept_code_change", False), launch.get("command"))
    document = _alone(stored, name, core, vouching)
    space = load_space(document, overrides, backend=launch.get("backend", DEFAULT_BACKEND))
    if changed := fingerprints.changed(stored.meta.get("fingerprints", {}), space.fingerprints):
        change = f"The behaviour of {', '.join(changed)} has changed since the runs in {among} were made"
        if not vouching.accept_change:
            raise InputError(f"{change}. Undo that, or pass --accept-code-change, which the report will disclose.")
        note = f"{change}, and --accept-code-change let {name} be placed among them."
        space = replace(space, notes=[*space.notes, note], fingerprints=stored.meta["fingerprints"])
    report_folder(results_folder(space.name, False, out))
    result = run_sweep(space, out, summary=False, report=False, **launch)
    if launch.get("dry_run"):
        return 0
    print_problems(read_sweep(result.folder))
    if result.missing:
        return result.exit_code
    findings = Findings(load(among, result.folder))
    print_ranking(findings)
    print_horizons(findings)
    for line in _standing(findings, load(result.folder, curves=False).archs):
        terminal.say(line)
    terminal.say(f"Report: {write_report([among, result.folder], report_folder(result.folder))}")
    return 0


def _alone(stored: StoredSpace, name: str, core: str, vouching: Vouching) -> Document:
    """The space with this core in place of its architectures, at their number of parameters if they have one."""
    document, entry = with_budget_spent(stored.document, stored.meta), dict[str, Any](core=core)
    counts = [arch.get("params") for arch in document["archs"].values() if arch]
    if matched := [count for count in counts if isinstance(count, int | float | str)]:
        entry["params"] = mode(matched)
    shared = {key: value for key, value in document.items() if key not in ("compare", "screen")}
    references = references_in(expand(shared | {"archs": {name: {"core": "none"}}}))
    alone = shared | {"name": text.slug(f"place-{name}"), "archs": {name: entry}}
    if not references:
        return alone
    # The environments' code is the sweep's, and the core's is in the current folder.
    code = stored.code(vouching, references)
    make_references_relative(alone, Path.cwd())
    root = replace(code, files=code.files | files_run_by([entry["core"]], Path.cwd())).root()
    link_the_rest(Path.cwd(), root)
    return alone | {"root": str(root)}


def _standing(findings: Findings, placed: list[str]) -> list[str]:
    openings = {"better": "is better than", "unclear": "cannot be told from", "worse": "is worse than"}
    lines = []
    for arch in placed:
        for verdict, opening in openings.items():
            others = [each for each in findings.results.archs if findings.verdicts.get((arch, each, ALL)) == verdict]
            if others:
                lines.append(f"{arch} {opening} {text.listing(map(findings.name, others), most=len(others))}.")
    return lines
