"""`sweeps.compare`: plans a space, or finds the one that it planned before, runs it and gives the answer."""

import hashlib
import json
import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from analysis.errors import InputError
from analysis.files import write_file
from analysis.store import STORE_NAME, locked
from archs.references import stop_if_importing
from archs.saved_code import Record
from sweeps import terminal
from sweeps.comparing import plan
from sweeps.comparing.request import Environment, draft_document
from sweeps.search.deadline import Deadline, refuse_too_few_minutes
from sweeps.search.dry_run import print_screen
from sweeps.search.options import LaunchOptions
from sweeps.search.resources import this_node, workers_for
from sweeps.search.sweep import SweepResult, run_sweep
from sweeps.space import Probe, Space, dump_document
from sweeps.space.document import Document
from sweeps.space.expand import expand
from sweeps.space.load import read_document
from sweeps.space.stored import Vouching, recall_code
from sweeps.space.user_files import references_in

SPACE_NAME = "space.yaml"
_MARK = "x-compare"  # a key that spaces ignore


def compare(
    env: Environment | Sequence[Environment],
    archs: str | Sequence[str | Callable[..., Any]] = ("lstm", "gru", "gtrxl"),
    *,
    minutes: float = 10,
    steps: int | str | None = None,
    env_args: Mapping[str, Any] | None = None,
    full_state: Mapping[str, Any] | bool | None = None,
    out: str | Path | None = None,
    overrides: Sequence[str] = (),
    dry_run: bool = False,
    command: str | None = None,
    code: str | Path | None = None,
    **launch: Any,
) -> SweepResult:
    """Compare memory cores on an environment: an id, a `file.py:Name`, a class or a factory, or a list of those.

    The options are those of `memsweep compare`, and `launch` takes the rest of `run_sweep`'s.
    """
    stop_if_importing()
    launch.setdefault("started", time.monotonic())
    options = LaunchOptions(minutes=minutes, **launch)
    node = this_node(options)  # refuses bad options before the slow checks
    envs = [env] if isinstance(env, str) or not isinstance(env, Sequence) else env
    cores = (
        [core.strip() for core in archs.split(",")] if isinstance(archs, str) else [archs] if callable(archs) else archs
    )
    draft = draft_document(envs, cores, steps, env_args or {}, full_state)
    request = [read_document(draft)[0], list(overrides)]
    mark = f"{_MARK}: r{hashlib.sha256(json.dumps(request, sort_keys=True).encode()).hexdigest()[:15]}"
    folder = Path(out) if out is not None else Path("results", draft["name"])

    planned: Space | Path = folder / SPACE_NAME
    if _holds_plan(folder, mark):
        _refuse_strange_code(folder, draft, overrides, Vouching(None if code is None else Path(code), True, command))
        terminal.say(f"Going on with the plan in {folder / SPACE_NAME}.")
        if minutes != expand(read_document(folder / SPACE_NAME)[0]).minutes:  # and not merely the same command again
            launch["minutes"] = minutes
    else:
        with closing(Probe(Path.cwd(), options.backend)) as probe:
            planned = plan.planned_space(draft | {"minutes": minutes}, overrides, probe)
        refuse_too_few_minutes(planned, Deadline.of(planned, options), workers_for(planned.cells, node, options))
        plan.print_random_play(planned)
        if not dry_run:
            print_screen(planned)
            with locked(folder):
                if not _holds_plan(folder, mark):  # by the same command, which held the lock until now
                    _write_plan(folder, planned.document, mark)
    command = command or f"compare({', '.join(each['id'] for each in draft['envs'])})"
    return run_sweep(planned, folder, dry_run=dry_run, command=command, **launch)


def _holds_plan(folder: Path, mark: str) -> bool:
    """Whether this very request was planned here. Refuses a folder in which a new plan would replace anything."""
    file = folder / SPACE_NAME
    if os.path.isfile(file) and mark.encode() in file.read_bytes():  # noqa: PTH113 (pathlib's raises on a long name)
        return True
    if os.path.exists(folder / STORE_NAME):  # noqa: PTH110
        resume = terminal.command("memsweep", "resume", folder)
        raise InputError(f"{folder} holds results that another command made. Choose another --out, or run: {resume}")
    if os.path.lexists(file):
        raise InputError(f"{file} is there already, and was not planned by this command. Choose another --out.")
    return False


def _refuse_strange_code(folder: Path, draft: Document, overrides: Sequence[str], vouching: Vouching) -> None:
    """The folder may have come from someone else, with a plan that runs more than this command names."""
    asked = references_in(expand(read_document(draft, overrides)[0]))
    document, root, _ = read_document(folder / SPACE_NAME)
    references = [each for each in references_in(expand(document)) if root != Path.cwd() or each not in asked]
    recall_code(f"The plan in {folder}", references, Record(original=root), vouching)


def _write_plan(folder: Path, document: Document, mark: str) -> None:
    file = folder / SPACE_NAME
    root = {"root": os.path.relpath(Path.cwd(), folder.resolve())}
    heading = "# Planned by `memsweep compare`, which goes on with this file, edits and all, when it is run again.\n"
    write_file(file, f"{heading}{mark}\n{dump_document(root | document)}".encode())
    terminal.say(f"Wrote {file}.")
