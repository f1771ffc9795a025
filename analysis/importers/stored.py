"""The runs that earlier imports stored, and which of them a log is."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from analysis.errors import InputError
from analysis.importers.curves import CURVE_COLUMNS, agree
from analysis.importers.logs import LoggedRun, Part
from analysis.importers.metrics import is_evaluation
from analysis.store import Run, StoreReader


@dataclass(frozen=True, eq=False)
class StoredRun:
    run_id: str
    seed: int
    options: Mapping[str, Any]  # those of the import that stored it
    run: LoggedRun
    from_first_release: bool = False  # which read a folder's evaluation logs as training logs


def origin_of(run: LoggedRun) -> dict[str, Any]:
    """What a later import needs to know of a run. It is kept in the `machine` column."""
    facts = ("identity", "seed", "named_seed", "started", "continued_in", "chosen", "guessed", "lineage")
    return {"log": str(run.path), **{name: getattr(run, name) for name in facts}}


def config_of(run: LoggedRun, options: Mapping[str, Any]) -> dict[str, Any]:
    """A report keeps the runs of two folders apart if this differs."""
    return {"import": dict(options), "settings": run.settings, **({"evaluation": True} if run.evaluation else {})}


def stored_runs(store: StoreReader) -> list[StoredRun]:
    return [_stored_run(store, row) for row in store.runs(source="imported", superseded=False)]


def copies_of(run: LoggedRun, options: Mapping[str, Any], stored: list[StoredRun]) -> list[StoredRun]:
    """The same logs again: perhaps moved, grown, read with other options, or stored under another guess at a name."""
    identities = {part.identity for part in run.parts}
    candidates = [old for old in stored if any(part.identity in identities for part in old.run.parts)]
    in_cell = [old for old in candidates if cell_of(old.run) == cell_of(run) and _is_same_in_cell(run, options, old)]
    elsewhere = [old for old in candidates if cell_of(old.run) != cell_of(run) and _is_renamed(run, options, old)]
    # Each part is one stored run at most, and best one from the same path, or else with the same values.
    ranked = sorted(
        [*in_cell, *elsewhere],
        key=lambda old: (not _same_log(run, old), old not in in_cell, not agree(run.curve, old.run.curve)),
    )
    copies: list[StoredRun] = []
    for old in ranked:
        if sum(len(copy.run.parts) for copy in copies) < len(run.parts):
            copies.append(old)
    return copies


def cell_of(run: LoggedRun) -> tuple[str, str]:
    return run.arch, run.env


def _same_log(run: LoggedRun, old: StoredRun) -> bool:
    if old.from_first_release and run.started and not run.evaluation and old.run.path.parent == run.path.parent:
        return True  # its path is that of the folder's first file, which may be an evaluation log
    return bool(set(run.parts) & set(old.run.parts))


def _is_same_in_cell(run: LoggedRun, options: Mapping[str, Any], old: StoredRun) -> bool:
    if _same_log(run, old):
        return True
    if None not in (run.seed, old.run.seed) and run.seed != old.run.seed:
        return False
    if agree(run.curve, old.run.curve):
        return True
    if run.named_seed:
        raise InputError(
            f"{run.path}: {run.identity} of {run.arch} on {run.env} was imported with other values from "
            f"{old.run.path}. Give it another seed or name, or choose another --arch."
        )
    return old.options != options or _was_moved(run, old.run)


def _is_renamed(run: LoggedRun, options: Mapping[str, Any], old: StoredRun) -> bool:
    """A user may store one log under two names of their own, or with two metrics."""
    for key, name in run.chosen.items():
        earlier = old.run.chosen.get(key, name)
        if earlier != name and not (run.settings and earlier.startswith(f"{name}[")):
            return False
    if old.options.get("metric") != options.get("metric") and not agree(run.curve, old.run.curve):
        return False
    # An identity that is only a seed or a folder's name is shared by the runs of other cells.
    is_unique = not run.named_seed and not {*run.identity.split("/")} & {*run.path.parts, "default"}
    return _same_log(run, old) or _was_moved(run, old.run) or (is_unique and agree(run.curve, old.run.curve))


def _was_moved(run: LoggedRun, old: LoggedRun) -> bool:
    """The start time and the file's name are the same, and the file is no longer where it was."""
    names = {Path(part.log).parts[-2:] for part in run.parts}
    return run.started is not None and old.path.parts[-2:] in names and not old.path.exists()


def _stored_run(store: StoreReader, row: Run) -> StoredRun:
    config, origin = json.loads(row.config), json.loads(row.machine or "{}")
    options, path = config.get("import", {}), Path(origin.get("log", ""))
    points = store.curve(row.run_id, *CURVE_COLUMNS)
    curve = pd.DataFrame(points, columns=CURVE_COLUMNS, dtype=float).astype({"steps": "int64"})
    # Where the first release was given no name, it took that of one of the two folders above the log.
    names = {"arch": row.arch, "env": row.env}
    not_folders = {key: name for key, name in names.items() if name.partition("[")[0] not in path.parts[-3:-1]}
    run = LoggedRun(
        path,
        curve,
        origin.get("identity", ""),
        row.arch,
        row.env,
        seed=origin.get("seed"),
        named_seed=origin.get("named_seed", origin.get("identity", "").startswith("seed ")),
        settings=config.get("settings", {}),
        per_episode=bool(curve.return_last100.notna().any()),
        evaluation=config.get("evaluation", is_evaluation(options.get("metric") or "")),
        started=origin.get("started"),
        continued_in=tuple(Part(*part) for part in origin.get("continued_in", ())),
        chosen=origin.get("chosen", not_folders),
        guessed=tuple(origin.get("guessed", ())),
        lineage=tuple(origin.get("lineage", ())),
    )
    return StoredRun(row.run_id, row.seed, options, run, from_first_release="guessed" not in origin)
