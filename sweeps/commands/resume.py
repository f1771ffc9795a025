"""`memsweep resume`"""

import argparse
import json
from pathlib import Path
from typing import Any

from sweeps.backends import DEFAULT_BACKEND
from sweeps.commands.launching import add_launch_arguments, launch_options, resumable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "The space and its code come from the folder, with every earlier --set and --quick. So do --backend, --pack, "
        "--plain and --gpus-per-run, unless they are given."
    )
    parser.add_argument("folder", type=Path, metavar="DIR", help="a sweep's results folder")
    add_launch_arguments(parser)
    parser.set_defaults(backend=None, plain=None, gpus_per_run=None)


def run(args: argparse.Namespace) -> int:
    from sweeps.search.sweep import run_sweep
    from sweeps.space import stored_space
    from sweeps.space.stored import Vouching

    given = {name: value for name, value in launch_options(args).items() if value is not None}
    options = _earlier_options(args.folder) | given
    vouching = Vouching(args.code, args.accept_code_change, args.command_line)
    space = stored_space(args.folder, args.set, options.get("backend", DEFAULT_BACKEND), vouching)
    return resumable(
        lambda: run_sweep(space, args.folder, command=args.command_line, **options).exit_code,
        _command_without_set(args.folder, given),
    )


def _earlier_options(folder: Path) -> dict[str, Any]:
    """Earlier releases recorded them only with each run, and without the share of a GPU."""
    from analysis.store import reading
    from sweeps.search.options import REMEMBERED_OPTIONS

    with reading(folder) as store:
        trained = [run for run in store.runs(source="trained") if run.machine and '"fused"' in run.config]
        options = store.meta().get("options") or json.loads((trained and trained[-1].machine) or "{}")
    return {name: options[name] for name in REMEMBERED_OPTIONS if name in options}


def _command_without_set(folder: Path, given: dict[str, Any]) -> str:
    """The folder now holds the changes, and one such as `envs.0=null` must not be made a second time."""
    from sweeps.terminal import command

    words = []
    for name, value in (given | {"started": None}).items():
        flag = f"--{name.replace('_', '-')}"
        words += [flag] if value is True else [flag, str(value)] if value else []
    return command("memsweep", "resume", folder, *words)
