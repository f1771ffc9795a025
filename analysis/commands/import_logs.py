"""Import tidy CSV, Tune and RLlib results, TensorBoard events or Stable-Baselines3 monitor files as test runs."""

import argparse
import sys
from collections import defaultdict
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="log files, or folders to look through")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the results folder to add them to")
    parser.add_argument("--arch", metavar="NAME", help="default: as in the log, or else the folder's name")
    parser.add_argument("--env", metavar="NAME", help="default: as in the log, or else the folder's name")
    parser.add_argument("--metric", metavar="NAME", help="the column or tag that holds the return")
    parser.add_argument("--step-scale", type=float, default=1, metavar="N", help="steps = (logged + offset) x scale")
    parser.add_argument("--step-offset", type=float, default=0, metavar="N", help="1 if updates are counted from 0")


def run(args: argparse.Namespace) -> int:
    from analysis.importers import read_logs
    from analysis.importers.storing import store_runs
    from analysis.text import counted, one_line

    def warn(message: str) -> None:
        print(f"warning: {one_line(message)}", file=sys.stderr)

    options = {"metric": args.metric, "step_scale": args.step_scale, "step_offset": args.step_offset}
    runs = read_logs(*args.paths, arch=args.arch, env=args.env, warn=warn, **options)
    outcomes = store_runs(runs, args.out, args.command_line, options)
    cells = defaultdict(list)
    for logged in runs:
        cells[one_line(f"{logged.arch} on {logged.env}")].append(logged)
    for name, fellows in cells.items():
        mean, steps = sum(run.score for run in fellows) / len(fellows), max(run.steps for run in fellows)
        print(f"{name}: {counted(len(fellows), 'run')} of up to {steps:,} steps, mean last point {mean:.4g}")
    print(f"{outcomes['added']} added, {outcomes['updated']} updated, {outcomes['unchanged']} already in {args.out}")
    return 0
