"""`sweeps.compare`: plans a space, or finds the one that it planned before, runs it and gives the answer."""

import hashlib
import json
import math
import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, nullcontext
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
from sweeps.search.options import LaunchOptions
from sweeps.search.resources import this_node
from sweeps.search.sweep import SweepResult, run_sweep
from sweeps.space import Probe, Space, dump_document, load_space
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
    started, options = time.monotonic(), LaunchOptions(**launch)
    this_node(options)  # refuses bad options before the slow checks
    if not 0 < minutes < math.inf:
        raise InputError(f"--minutes must be a number above 0, not {minutes}.")
    envs = [env] if isinstance(env, str) or not isinstance(env, Sequence) else env
    cores = (
        [core.strip() for core in archs.split(",")] if isinstance(archs, str) else [archs] if callable(archs) else archs
    )
    draft = draft_document(envs, cores, steps, env_args or {}, full_state)
    request = [read_document(draft)[0], list(overrides), float(minutes)]
    mark = f"{_MARK}: r{hashlib.sha256(json.dumps(request, sort_keys=True).encode()).hexdigest()[:15]}"
    folder = Path(out) if out is not None else Path("results", draft["name"])

    planned: Space | Path = folder / SPACE_NAME
    if _holds_plan(folder, mark):
        _refuse_strange_code(folder, draft, overrides, Vouching(None if code is None else Path(code), True, command))
        terminal.say(f"Going on with the plan in {folder / SPACE_NAME}.")
    else:
        with closing(Probe(Path.cwd(), options.backend)) as probe:
            space = plan.check(draft, list(overrides), probe)
        for warning in space.warnings if dry_run else ():
            terminal.say(f"warning: {warning}", stderr=True)
        with nullcontext() if dry_run else locked(folder):
            is_planned = _holds_plan(folder, mark)  # by the same command, which held the lock until now
            document = plan.with_budget(space, list(overrides), options, deadline=started + 60 * minutes)
            if dry_run:
                return SweepResult(folder)
            if not is_planned:
                _write_plan(folder, document, mark)
                with closing(probe):  # it has its answers, so nothing is imported or played again
                    planned = load_space(folder / SPACE_NAME, probe=probe)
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
