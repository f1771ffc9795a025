"""What the commands that launch a sweep share: their options, and what they say when they have to stop."""

import argparse
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from analysis.errors import SweepStopped
from sweeps.backends import BACKENDS, DEFAULT_BACKEND


def add_launch_arguments(
    parser: argparse.ArgumentParser, sets: str = "change a key of the space, as in archs.gtrxl.size=128"
) -> None:
    parser.set_defaults(started=time.monotonic())
    add = parser.add_argument
    add("--set", action="extend", nargs="+", default=[], metavar="KEY=VALUE", help=sets)
    add("--dry-run", action="store_true", help="print the cells, runs and steps with a rough cost, and stop")
    add("--minutes", type=float, metavar="M", help="a deadline, by which the report is written")
    add("--cpus", type=int, metavar="N", help="use at most this many CPUs (default: all that are usable)")
    add("--gpus-per-run", type=float, default=0, metavar="F", help="each run's share of a GPU; 0.25 puts four on one")
    add("--address", metavar="RAY_ADDRESS", help="run on an existing Ray cluster: its head's HOST:PORT, or `auto`")
    add("--retry-failed", action="store_true", help="run failed runs again")
    add("--accept-code-change", action="store_true", help="go on although your code changed; the report says so")
    add("--code", type=Path, metavar="DIR", help="allow a results folder to run the code in DIR")
    add("--plain", action=argparse.BooleanOptionalAction, default=False, help="train without the CPU shortcuts")
    add("--backend", choices=BACKENDS, default=DEFAULT_BACKEND, help="for the fused engine (default: tensorflow)")
    add("--pack", type=int, metavar="N", help="train up to N same-sized runs as one program (default: 1 on a CPU)")
    add("--track", metavar="wandb|mlflow", help="send each finished run, and the report, to this tracker")


def launch_options(args: argparse.Namespace) -> dict[str, Any]:
    """Those arguments as keywords of `run_sweep`, except `--set`."""
    names = ("dry_run", "cpus", "gpus_per_run", "address", "retry_failed", "accept_code_change", "code")
    return {name: getattr(args, name) for name in (*names, "plain", "backend", "pack", "track", "minutes", "started")}


def resumable(work: Callable[[], int], command: str) -> int:
    """The exit code of `work`. If it stops early, print the command that resumes it."""
    resume = f"Finished runs are kept.\nTo resume, run: {command}"
    try:
        return work()
    except SweepStopped as stop:
        print(f"error: {stop} {resume}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(f"\nInterrupted. {resume}", file=sys.stderr)
        raise
