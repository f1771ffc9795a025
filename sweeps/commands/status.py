"""`memsweep status`"""

import argparse
from collections import Counter, defaultdict
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="a sweep's results folder; it may still be running")


def run(args: argparse.Namespace) -> int:
    from analysis.rules import SCORED
    from analysis.store import is_being_written
    from analysis.text import number
    from sweeps import terminal
    from sweeps.search.summary import print_problems, read_sweep

    sweep, live = read_sweep(args.folder), is_being_written(args.folder)
    left = sum(search.runs_left for searches in sweep.cells.values() for search in searches)
    state = "finished" if not left else "running" if live else "stopped"
    # A driver that was killed had no chance to mark its runs as interrupted.
    runs = sweep.runs if live else sweep.runs.replace({"status": {"running": "interrupted"}})
    counts = ", ".join(f"{count} {status}" for status, count in Counter(runs.status).most_common()) or "none started"
    terminal.say(f"{sweep.meta['name']}{' (--quick)' * sweep.meta['quick']}: {state}. Runs: {counts}; {left} to go.")

    steps_so_far = defaultdict(list)
    for running in runs[runs.status == "running"].itertuples():
        steps_so_far[running.arch, running.env].append(running.steps)
    scored = runs[(runs.phase == "test") & runs.status.isin(SCORED)]
    rows, tests = [], Counter(zip(scored.arch, scored.env, strict=True))
    for (arch, env), searches in sweep.cells.items():
        # The report's own numbers, in which a diverged seed scores no better than chance.
        scores = sweep.results.samples.get((arch, env), sweep.results.ceilings.get((arch, env)))
        info, leader = searches[0].info, sweep.winner((arch, env))
        trials = f"{sum(len(search.trials) for search in searches)}/{info.repeats * info.trials}"
        best = (leader.number, number(leader.value)) if leader else ("", "")
        tested, mean = (
            f"{tests[arch, env]}/{sum(not search.has_diverged for search in searches) * info.test_seeds}",
            "" if scores is None else number(scores.mean()),
        )
        progress = ", ".join(f"{steps / (info.steps or 1):.0%}" for steps in steps_so_far[arch, env])
        rows.append((env, arch, trials, *best, tested, mean, progress))
    best_value = f">its {sweep.meta['search']['metric']}"
    headings = ["env", "arch", ">trials", ">best", best_value, ">test runs", ">test score", "running" * live]
    terminal.console().print(terminal.table(headings, rows))
    print_problems(sweep)
    if state == "stopped":
        terminal.say(f"To resume, run: {terminal.command('memsweep', 'resume', args.folder)}")
    return 0
