"""`memsweep reproduce`"""

import argparse
from pathlib import Path

from analysis.errors import InputError
from sweeps.commands.launching import resumable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The same command again resumes, or only writes the report if every run is done."
    add = parser.add_argument
    add("target", nargs="?", metavar="TARGET", help="a shipped target, a target file or `all`; without one, list them")
    add("--out", type=Path, metavar="DIR", help="the results folder (default: results/<target>), or those of `all`")
    add("--set", action="extend", nargs="+", default=[], metavar="KEY=VALUE", help="change a key, as in seed=1")
    add("--reference", type=Path, metavar="PATH", help="the authors' own logs, to draw beside our curve")


def run(args: argparse.Namespace) -> int:
    from sweeps.reproduction.target import shipped_targets
    from sweeps.terminal import console, table

    if args.target is None:
        rows = [(name, target.title, target.cost) for name, target in shipped_targets().items()]
        console().print(table(["target", "what it checks", "cost"], rows))
        return 0
    from sweeps.reproduction.check import reproduce, reproduce_all

    if args.target == "all":
        if args.reference:
            raise InputError("--reference holds the logs of one target. Name that target in place of `all`.")
        out = args.out or Path("results")
        return resumable(lambda: reproduce_all(out, args.set, args.command_line), args.command_line)
    arguments = (args.target, args.out, args.set, args.reference, args.command_line)
    return resumable(lambda: reproduce(*arguments), args.command_line)
