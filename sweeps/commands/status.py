"""`memsweep status`"""

import argparse
from collections import Counter
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="a sweep's results folder; it may still be running")


def run(args: argparse.Namespace) -> int:
    from analysis.results import load
    from analysis.store import is_being_written, reading
    from analysis.text import number
    from sweeps.search import terminal
    from sweeps.search.pasting import how_to_resume
    from sweeps.search.standing import read_standings
    from sweeps.search.summary import print_causes

    with reading(args.folder) as db:
        meta, cells = read_standings(db, args.folder)
        command = db.execute("SELECT command FROM launches WHERE launch = ?", [meta["launch"]]).fetchone()[0]
    # The report's own numbers, in which a diverged seed counts at the bottom of the score range.
    samples = load(args.folder, curves=False).samples
    live = is_being_written(args.folder)
    left = sum(cell.runs_left for cell in cells)
    state = "finished" if not left else "running" if live else "stopped"
    # A driver that was killed had no chance to mark its runs.
    statuses = Counter(
        "interrupted" if run["status"] == "running" and not live else run["status"]
        for cell in cells
        for run in cell.runs
    )
    counts = ", ".join(f"{count} {status}" for status, count in statuses.most_common()) or "none started"
    terminal.say(f"{meta['name']}{' (--quick)' * meta['quick']}: {state}. Runs: {counts}; {left} to go.")
    rows = [
        (
            cell.env,
            cell.arch,
            f"{len(cell.trials)}/{cell.info.trials}",
            *((cell.best.number, number(cell.best.value)) if cell.best else ("", "")),
            f"{len(samples.get((cell.arch, cell.env), ()))}/{cell.info.test_seeds}",
            number(samples[cell.arch, cell.env].mean()) if (cell.arch, cell.env) in samples else "",
            ", ".join(f"{run['steps'] / (cell.info.steps or 1):.0%}" for run in cell.runs if run["status"] == "running")
            * live,
        )
        for cell in cells
    ]
    best_value = f">its {meta['search']['metric']}"
    headings = ["env", "arch", ">trials", ">best", best_value, ">test runs", ">test score", "running" * live]
    terminal.console().print(terminal.table(headings, rows))
    print_causes(args.folder)
    if state == "stopped":
        terminal.say(how_to_resume(command, args.folder, meta))
    return 0
