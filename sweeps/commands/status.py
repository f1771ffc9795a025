"""`memsweep status`"""

import argparse
from collections import Counter, defaultdict
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="a sweep's results folder; it may still be running")


def run(args: argparse.Namespace) -> int:
    from analysis.store import is_being_written
    from analysis.text import number
    from sweeps import terminal
    from sweeps.summary import print_problems, read_sweep

    sweep, live = read_sweep(args.folder), is_being_written(args.folder)
    left = sum(cell.runs_left for cell in sweep.cells.values())
    state = "finished" if not left else "running" if live else "stopped"
    # A driver that was killed had no chance to mark its runs as interrupted.
    runs = sweep.runs if live else sweep.runs.replace({"status": {"running": "interrupted"}})
    counts = ", ".join(f"{count} {status}" for status, count in Counter(runs.status).most_common()) or "none started"
    terminal.say(f"{sweep.meta['name']}{' (--quick)' * sweep.meta['quick']}: {state}. Runs: {counts}; {left} to go.")

    steps_so_far = defaultdict(list)
    for running in runs[runs.status == "running"].itertuples():
        steps_so_far[running.arch, running.env].append(running.steps)
    rows = []
    for (arch, env), cell in sweep.cells.items():
        # The report's own numbers, in which a diverged seed counts at the bottom of the score range.
        scores = sweep.results.samples.get((arch, env), sweep.results.ceilings.get((arch, env)))
        trials = f"{len(cell.trials)}/{cell.info.trials}"
        best = (cell.best.number, number(cell.best.value)) if cell.best else ("", "")
        tested, mean = (0, "") if scores is None else (len(scores), number(scores.mean()))
        progress = ", ".join(f"{steps / (cell.info.steps or 1):.0%}" for steps in steps_so_far[arch, env])
        rows.append((env, arch, trials, *best, f"{tested}/{cell.info.test_seeds}", mean, progress))
    best_value = f">its {sweep.meta['search']['metric']}"
    headings = ["env", "arch", ">trials", ">best", best_value, ">test runs", ">test score", "running" * live]
    terminal.console().print(terminal.table(headings, rows))
    print_problems(sweep)
    if state == "stopped":
        terminal.say(f"To resume, run: {terminal.command('memsweep', 'resume', args.folder)}")
    return 0
