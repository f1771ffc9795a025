"""`memsweep resume`"""

import argparse
import json
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sweeps.backends import DEFAULT_BACKEND, Backend
from sweeps.commands.launching import add_launch_arguments, launch_options, resumable

if TYPE_CHECKING:
    from sweeps.space import Space
    from sweeps.space.stored import Vouching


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
    from sweeps.space.stored import Vouching

    given = {name: value for name, value in launch_options(args).items() if value is not None}
    options = _earlier_options(args.folder) | given
    vouching = Vouching(args.code, args.accept_code_change, args.command_line)
    space = stored_space(args.folder, args.set, options.get("backend", DEFAULT_BACKEND), vouching)
    return resumable(
        lambda: run_sweep(space, args.folder, command=args.command_line, **options).exit_code,
        _command_without_set(args.folder, given),
    )


def stored_space(
    folder: Path, overrides: list[str], backend: Backend = DEFAULT_BACKEND, vouching: "Vouching | None" = None
) -> "Space":
    """The stored document already has `--set` and `--quick` applied, so it is read as it is and not shrunk again."""
    from analysis.store import reading
    from sweeps.space import Probe, build_space, read_document
    from sweeps.space.stored import Vouching, read_stored_space

    stored = read_stored_space(folder)
    root = stored.code(vouching or Vouching()).root()
    document, _, problems = read_document(stored.document, overrides)
    problems.source, problems.is_lenient = f"The space in {folder}", stored.meta["quick"]
    with reading(folder) as store:
        cells = store.cells()
    with closing(Probe(root, backend)) as probe:
        return replace(build_space(document, root, problems, probe, stored=cells), quick=stored.meta["quick"])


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
    for name, value in given.items():
        flag = f"--{name.replace('_', '-')}"
        words += [flag] if value is True else [flag, str(value)] if value else []
    return command("memsweep", "resume", folder, *words)
