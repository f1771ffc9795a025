"""`memsweep run`"""

import argparse

from sweeps.commands.resuming import resumable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The same command again resumes. Raising search.trials or test.seeds runs only what is new."
    add = parser.add_argument
    add("--space", required=True, metavar="NAME|FILE", help="a shipped space (see `memsweep list`) or a space file")
    add("--out", metavar="DIR", help="the results folder (default: results/<name>, or <name>-quick)")
    add(
        "--set",
        action="extend",
        nargs="+",
        default=[],
        metavar="KEY=VALUE",
        help="change a key of the space, as in archs.gtrxl.size=128",
    )
    add("--quick", action="store_true", help="shrink the space to a smoke run")
    add("--dry-run", action="store_true", help="print the cells, runs and steps with a rough cost, and stop")
    add("--cpus", type=int, metavar="N", help="use at most this many CPUs (default: all that are usable)")
    add("--gpus-per-run", type=float, default=0, metavar="F", help="each run's share of a GPU; 0.25 packs four on one")
    add("--address", metavar="RAY_ADDRESS", help="run on an existing Ray cluster: its head's HOST:PORT, or `auto`")
    add("--retry-failed", action="store_true", help="run failed runs again")
    add("--accept-code-change", action="store_true", help="go on although your files changed; the report says so")


def run(args: argparse.Namespace) -> int:
    return resumable(lambda: _sweep(args), args.command_line)


def _sweep(args: argparse.Namespace) -> int:
    from sweeps.search.sweep import run_sweep

    return run_sweep(
        args.space,
        args.out,
        overrides=args.set,
        quick=args.quick,
        dry_run=args.dry_run,
        cpus=args.cpus,
        gpus_per_run=args.gpus_per_run,
        address=args.address,
        retry_failed=args.retry_failed,
        accept_code_change=args.accept_code_change,
        command=args.command_line,
    ).exit_code
