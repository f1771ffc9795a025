"""Logged runs into a store, each only once."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Mapping
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import numpy as np

from analysis.cells import CellInfo
from analysis.errors import InputError
from analysis.importers.logs import CURVE_COLUMNS, LoggedRun
from analysis.store import Store, writing


def store_runs(runs: Iterable[LoggedRun], out: Path, command: str, options: Mapping[str, Any]) -> Counter[str]:
    """All of them or, after an error, none. Counts the runs that were `added`, `updated` and `unchanged`."""
    outcomes: Counter[str] = Counter()
    with writing(out) as store:
        launch = None
        for run in runs:
            config = {"import": dict(options), "settings": run.settings}
            fellows = _fellows(store, run, config)
            known = next((row for row in fellows if _is_same_run(store, run, row, config)), None)
            if known and _shared_start(store, run, known["run_id"]) == len(run.curve):
                outcomes["unchanged"] += 1
                continue
            launch = launch or store.add_launch(command, _versions(), {})
            _put(store, run, known or _new_row(run, fellows), config, launch)
            outcomes["updated" if known else "added"] += 1
    return outcomes


def _fellows(store: Store, run: LoggedRun, config: Mapping[str, Any]) -> list[dict[str, Any]]:
    query = "SELECT run_id, seed, source, config, machine FROM runs WHERE arch = ? AND env = ? AND NOT superseded"
    rows = [dict(row) for row in store.db.execute(query, (run.arch, run.env))]
    for row in rows:
        row["config"], row["origin"] = json.loads(row["config"]), json.loads(row["machine"] or "{}")
        trained = row["source"] != "imported"
        if trained or (row["origin"].get("identity") != run.identity and _differ(row["config"], config)):
            held = "trained runs" if trained else "runs with other settings or another --metric"
            raise InputError(f"{store.folder} holds {held} of {run.arch} on {run.env}. Choose another --arch.")
    return rows


def _differ(stored: Mapping[str, Any], new: Mapping[str, Any]) -> bool:
    metrics = {config.get("import", {}).get("metric") for config in (stored, new)} - {None}
    settings = {json.dumps(config["settings"], sort_keys=True) for config in (stored, new) if config.get("settings")}
    return len(metrics) > 1 or len(settings) > 1


def _is_same_run(store: Store, run: LoggedRun, row: Mapping[str, Any], config: Mapping[str, Any]) -> bool:
    """The same log again, perhaps moved, grown, or read with other options."""
    if row["origin"].get("identity") != run.identity:
        return False
    if row["origin"].get("log") == str(run.path) or _shared_start(store, run, row["run_id"]):
        return True
    if run.named_seed:
        raise InputError(
            f"{run.path}: {run.identity} of {run.arch} on {run.env} was imported with other values from "
            f"{row['origin'].get('log')}. Give it another seed, or choose another --arch."
        )
    return row["config"].get("import") != config["import"]


def _shared_start(store: Store, run: LoggedRun, run_id: str) -> int:
    """The length of the shorter curve if it is the start of the other, or else 0."""
    rows = store.db.execute("SELECT steps, return_mean FROM curves WHERE run_id = ? ORDER BY steps", (run_id,))
    stored = np.array([tuple(row) for row in rows], dtype=float).reshape(-1, 2)
    logged = run.curve[["steps", "return_mean"]].to_numpy(float)
    length = min(len(stored), len(logged))
    return length if np.allclose(stored[:length], logged[:length], rtol=1e-9, atol=0, equal_nan=True) else 0


def _new_row(run: LoggedRun, fellows: list[dict[str, Any]]) -> dict[str, Any]:
    taken = {row["seed"] for row in fellows}
    seed = min(set(range(len(taken) + 1)) - taken) if run.seed is None else run.seed
    decisive = json.dumps([run.arch, run.env, run.identity, run.curve.return_mean.tolist()])
    return {"run_id": "i" + hashlib.sha256(decisive.encode()).hexdigest()[:15], "seed": seed}


def _put(store: Store, run: LoggedRun, ids: Mapping[str, Any], config: Mapping[str, Any], launch: int) -> None:
    info = CellInfo(arch_family=run.arch, env_family=run.env).model_dump_json()
    store.db.execute(
        "INSERT OR IGNORE INTO cells (arch, env, position, info) "
        "SELECT ?, ?, COALESCE(MAX(position) + 1, 0), ? FROM cells",
        (run.arch, run.env, info),
    )
    row = {"run_id": ids["run_id"], "seed": ids["seed"], "arch": run.arch, "env": run.env, "phase": "test", "trial": 0}
    row |= {"status": "done", "source": "imported", "steps": run.steps, "score": run.score, "auc": run.auc}
    row |= {"seconds": float(run.curve.seconds.max()), "config": config, "launch": launch}
    store.put("runs", [row | {"machine": {"log": str(run.path), "identity": run.identity}}])
    store.db.execute("DELETE FROM curves WHERE run_id = ?", (ids["run_id"],))
    store.db.executemany(
        f"INSERT INTO curves (run_id, {', '.join(CURVE_COLUMNS)}) VALUES (?, ?, ?, ?, ?, ?)",
        ((ids["run_id"], *point) for point in run.curve[CURVE_COLUMNS].itertuples(index=False)),
    )


def _versions() -> dict[str, str]:
    try:
        return {"memsweep": version("memsweep")}
    except PackageNotFoundError:  # run from a clone that was never installed
        return {}
