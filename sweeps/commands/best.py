"""`memsweep best`"""

import argparse
import os
import sys
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="a sweep's results folder")
    parser.add_argument("--out", type=Path, metavar="FILE", help="default: DIR/best.yaml, and a copy on stdout")


def run(args: argparse.Namespace) -> int:
    from analysis.files import write_file
    from sweeps import terminal
    from sweeps.search.summary import read_sweep
    from sweeps.space import dump_document, winners_document
    from sweeps.space.stored import read_stored_space

    sweep = read_sweep(args.folder)
    meta, cells = sweep.meta, sweep.cells
    if meta["quick"]:
        terminal.say("warning: this was a --quick run, so its winners and its budgets mean little.", stderr=True)
    winners = {}
    for (arch, env), searches in cells.items():
        best = sweep.winner((arch, env))
        if best is None and searches[0].info.trials:
            terminal.say(f"warning: {arch} on {env} has no complete trial, and is left out.", stderr=True)
            continue
        if not all(search.search_over for search in searches):
            terminal.say(f"warning: {arch} on {env} is still searching; this is its best so far.", stderr=True)
        winners[arch, env] = best.draw if best else {}
    if not winners:
        terminal.say(f"error: no cell in {args.folder} has a winner.", stderr=True)
        return 1
    stored, path = read_stored_space(args.folder), args.out or args.folder / "best.yaml"
    document, root = winners_document(stored.document, winners), stored.record.copy or stored.record.original
    if stored.record.digests and root:
        document = {"root": os.path.relpath(root, path.parent.resolve())} | document
    data = dump_document(document).encode()  # a space file, so in UTF-8 whatever the terminal's encoding
    if args.out is not None or os.access(args.folder, os.W_OK):
        write_file(path, data)
        terminal.say(f"Wrote {path}. To run it: {terminal.command('memsweep', 'run', '--space', path)}", stderr=True)
    if args.out is None:
        sys.stdout.buffer.write(data)
    return 0 if len(winners) == len(cells) else 1
