"""`memsweep resume`"""

import argparse
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from analysis.errors import InputError
from sweeps.backends import DEFAULT_BACKEND, Backend
from sweeps.commands.launching import add_launch_arguments, launch_options, resumable

if TYPE_CHECKING:
    from sweeps.space import Space


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The space comes from the folder, with every earlier --set and --quick. Other options are not kept."
    parser.add_argument("folder", type=Path, metavar="DIR", help="a sweep's results folder")
    add_launch_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from sweeps.search.sweep import run_sweep

    space = stored_space(args.folder, args.set, args.backend)
    return resumable(
        lambda: run_sweep(space, args.folder, command=args.command_line, **launch_options(args)).exit_code,
        _command_without_set(args),
    )


def stored_space(folder: Path, overrides: list[str], backend: Backend = DEFAULT_BACKEND) -> "Space":
    """The stored document already has `--set` and `--quick` applied, so it is read as it is and not shrunk again."""
    from sweeps.space import Probe, build_space, read_document
    from sweeps.space.stored import read_stored_space

    stored = read_stored_space(folder)
    document, _, problems = read_document(stored.document, overrides)
    problems.source = f"The space in {folder}"
    try:
        with closing(Probe(stored.folder, backend)) as probe:
            return replace(build_space(document, stored.folder, problems, probe), quick=stored.quick)
    except InputError as error:
        if not stored.missing:
            raise
        raise InputError(f"{error}\n{stored.missing}") from error


def _command_without_set(args: argparse.Namespace) -> str:
    """The folder now holds the changes, and one such as `envs.0=null` must not be made a second time."""
    from sweeps.terminal import command

    words = []
    for name, value in launch_options(args).items():
        if value and (name, value) != ("backend", DEFAULT_BACKEND):
            flag = f"--{name.replace('_', '-')}"
            words += [flag] if value is True else [flag, str(value)]
    return command("memsweep", "resume", args.folder, *words)
