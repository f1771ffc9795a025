"""Import the logs of other tools as test runs, and show how they were grouped."""

import argparse
import math
import os
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from analysis.errors import InputError

if TYPE_CHECKING:
    from analysis.importers import LoggedRun

MOST_RUNS_SHOWN = 12


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="log files, or folders to look through")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the results folder to add them to")
    parser.add_argument("--arch", metavar="NAME", help="default: as in the log, or else from its path")
    parser.add_argument("--env", metavar="NAME", help="default: as in the log, or else from its path")
    parser.add_argument("--metric", metavar="NAME", help="the column or tag that holds the return")
    parser.add_argument("--step-scale", type=float, default=1, metavar="N", help="steps = (logged + offset) x scale")
    parser.add_argument("--step-offset", type=float, default=0, metavar="N", help="1 if updates are counted from 0")
    parser.add_argument(
        "--score-range", type=float, nargs=2, metavar=("LOW", "HIGH"), help="the environment's worst and best return"
    )
    parser.add_argument(
        "--per-episode",
        action=argparse.BooleanOptionalAction,
        help="each point is one episode, so a run scores the mean of its last 100 (default: by format and metric)",
    )


def run(args: argparse.Namespace) -> int:
    from analysis.importers import read_logs
    from analysis.importers.stored import stored_runs
    from analysis.importers.storing import store_runs
    from analysis.store import reading
    from analysis.text import one_line

    def warn(message: str) -> None:
        print(f"warning: {one_line(message)}", file=sys.stderr)

    score_range = tuple(args.score_range) if args.score_range else None
    if score_range and not -math.inf < score_range[0] < score_range[1] < math.inf:
        raise InputError("--score-range needs two finite numbers, LOW below HIGH, such as --score-range 0 500.")
    options = {"metric": args.metric, "step_scale": args.step_scale, "step_offset": args.step_offset}
    if args.per_episode is not None:
        options["per_episode"] = args.per_episode
    runs = read_logs(*args.paths, arch=args.arch, env=args.env, warn=warn, **options)
    outcomes = store_runs(runs, args.out, args.command_line, options, score_range=score_range, warn=warn)
    with reading(args.out) as store:
        stored = [old.run for old in stored_runs(store)]
    for line in _grouping(stored, runs):
        print(line)
    print(f"{outcomes['added']} added, {outcomes['updated']} updated, {outcomes['unchanged']} already in {args.out}")
    return 0


def _grouping(stored: list["LoggedRun"], imported: list["LoggedRun"]) -> Iterator[str]:
    """Each cell that holds an imported log, with all its runs, so also with those of earlier imports."""
    from analysis.text import counted, one_line

    cells = defaultdict(list)
    for logged in stored:
        cells[logged.arch, logged.env].append(logged)
    names = {(logged.arch, logged.env) for logged in imported}
    parts = {part for logged in imported for part in logged.parts}
    for (arch, env), runs in cells.items():
        if (arch, env) not in names and not any(parts.intersection(logged.parts) for logged in runs):
            continue
        mean, steps = sum(logged.score for logged in runs) / len(runs), max(logged.steps for logged in runs)
        rules = dict.fromkeys("of the last 100 episodes" if logged.per_episode else "last point" for logged in runs)
        summary = f"{counted(len(runs), 'run')} of up to {steps:,} steps, mean {' or '.join(rules)} {mean:.5g}"
        yield one_line(f"{arch} on {env}: {summary}")
        for logged in runs[:MOST_RUNS_SHOWN]:
            logs = " + ".join(_shortened(Path(part.log)) for part in logged.parts)
            name = f", {logged.identity}" if logged.named_seed else ""
            yield "  " + one_line(f"{logs}{name}: {logged.score:.5g} at {logged.steps:,} steps")
        if len(runs) > MOST_RUNS_SHOWN:
            yield f"  and {len(runs) - MOST_RUNS_SHOWN:,} more"


def _shortened(log: Path) -> str:
    """Monitor and event files are read by the folder."""
    by_folder = "tfevents" in log.name or log.name.partition(".")[0].isdecimal()
    shown = log.parent if by_folder else log
    return os.path.relpath(shown) if shown.is_relative_to(Path.cwd()) else str(shown)
