"""`memsweep best`"""

import argparse
import os
import sys
from pathlib import Path
from typing import Any


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="a sweep's results folder")
    parser.add_argument("--out", type=Path, metavar="FILE", help="default: DIR/best.yaml, and a copy on stdout")


def run(args: argparse.Namespace) -> int:
    from analysis.files import write_file
    from analysis.findings import Findings
    from analysis.findings.answer import choice
    from analysis.findings.recommendation import recommendations
    from analysis.text import one_line
    from sweeps import terminal
    from sweeps.search.summary import read_sweep
    from sweeps.space import dump_document, winners_document
    from sweeps.space.screened import with_budget_spent
    from sweeps.space.stored import read_stored_space

    sweep = read_sweep(args.folder)
    meta = sweep.meta
    if meta["quick"]:
        terminal.say("warning: this was a --quick run, so its winners and its budgets mean little.", stderr=True)
    findings = Findings(sweep.results)
    advised = [each for each in recommendations(findings) if each.arch]
    cells, winners = _one_of_each_core(sweep.cells, [(each.arch or "", each.env) for each in advised]), {}
    for (name, env), (arch, searches) in cells.items():
        best = sweep.winner((arch, env))
        if best is None and searches[0].info.trials:
            terminal.say(f"warning: {arch} on {env} has no complete trial, and is left out.", stderr=True)
            continue
        if not all(search.search_over for search in searches):
            terminal.say(f"warning: {arch} on {env} is still searching; this is its best so far.", stderr=True)
        winners[name, env] = searches[0].info.screened | (best.draw if best else {})
    if not winners:
        terminal.say(f"error: no cell in {args.folder} has a winner.", stderr=True)
        return 1
    stored, path = read_stored_space(args.folder), args.out or args.folder / "best.yaml"
    spent = with_budget_spent(stored.document, meta)
    document, root = winners_document(spent, winners), stored.record.copy or stored.record.original
    if stored.record.digests and root:
        document = {"root": os.path.relpath(root, path.parent.resolve())} | document
    heading = "".join(f"# {one_line(f'On {each.env}, use {choice(findings, each)}.')}\n" for each in advised)
    data = (heading + dump_document(document)).encode()  # a space file, so in UTF-8 whatever the terminal's encoding
    if args.out is not None or os.access(args.folder, os.W_OK):
        write_file(path, data)
        terminal.say(f"Wrote {path}. To run it: {terminal.command('memsweep', 'run', '--space', path)}", stderr=True)
    if args.out is None:
        sys.stdout.buffer.write(data)
    return 0 if len(winners) == len(cells) else 1


def _one_of_each_core(cells: dict[Any, Any], advised: list[tuple[str, str]]) -> dict[Any, Any]:
    """By the space's own names, each cell's name and searches. A screen's larger shape stands in if it is advised."""
    kept: dict[Any, Any] = {}
    for (arch, env), searches in cells.items():
        if (own := searches[0].info.larger_than) is None or (arch, env) in advised:
            kept[own or arch, env] = arch, searches
    return kept
