"""`memsweep run`"""

import argparse

from sweeps.commands.launching import add_launch_arguments, launch_options, resumable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The same command again resumes. Raising search.repeats, search.trials or test.seeds adds runs."
    add = parser.add_argument
    add("--space", required=True, metavar="NAME|FILE|DIR", help="a shipped space, a space file or a results folder")
    add("--out", metavar="DIR", help="the results folder (default: results/<name>, or <name>-quick)")
    add("--quick", action="store_true", help="shrink the space to a smoke run")
    add_launch_arguments(parser)


def run(args: argparse.Namespace) -> int:
    def sweep() -> int:
        from sweeps.search.sweep import run_sweep

        options = launch_options(args) | {"overrides": args.set, "quick": args.quick, "command": args.command_line}
        return run_sweep(args.space, args.out, **options).exit_code

    return resumable(sweep, args.command_line)
