"""`memsweep place`"""

import argparse
from pathlib import Path

from sweeps.commands.launching import add_launch_arguments, launch_options, resumable

# In a clone this is a link to results/reference/leaderboard, and a wheel holds the store itself.
LEADERBOARD = (Path(__file__).parents[1] / "leaderboard").resolve()


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Only this core is trained, with the tasks, budget and seed of the others. The same command resumes."
    )
    add = parser.add_argument
    add("core", metavar="CORE", help="your own core, as in my_core.py:LeakyElman, or a built-in one")
    add("--among", type=Path, metavar="DIR", help="a sweep's results folder (default: the leaderboard)")
    add("--name", help="its name in the results (default: the class's)")
    add("--out", type=Path, metavar="DIR", help="the results folder (default: results/place-<name>)")
    add_launch_arguments(parser, sets="set an option of this core, as in layers=2")


def run(args: argparse.Namespace) -> int:
    from sweeps.comparing.place import place

    options = launch_options(args) | {"command": args.command_line}
    return resumable(
        lambda: place(args.core, args.among or LEADERBOARD, args.name, args.out, args.set, **options), args.command_line
    )
