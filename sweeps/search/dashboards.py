"""Copies of the store for optuna-dashboard and TensorBoard. They grow with the sweep, and are never read back."""

import hashlib
import re
import shutil
import sqlite3
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import optuna
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.storages.journal._file import BaseJournalFileLock
from optuna.trial import TrialState

from analysis.store import Store
from sweeps.engines.protocol import Progress
from sweeps.search.events import file_header, scalars_record
from sweeps.search.plan import CellPlan
from sweeps.search.sampling import quiet_optuna

STUDIES_NAME = "optuna.log"
CURVES_FOLDER = "tensorboard"
SCALARS = ("return_mean", "return_last100", "replay_error")
STATES = {"done": TrialState.COMPLETE, "pruned": TrialState.PRUNED}


class HeldByTheStore(BaseJournalFileLock):
    """The store's lock already keeps other writers out, and Optuna's own lock file would outlive a kill."""

    def acquire(self) -> bool:
        return True

    def release(self) -> None:
        """Nothing was taken."""


class Dashboards:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._studies: dict[tuple[str, str], optuna.Study] = {}
        self._told: dict[tuple[str, str], int] = {}
        self._event_files: dict[str, Path] = {}

    def rebuild(self, plans: Sequence[CellPlan]) -> None:
        """Catch up with the store, whatever an earlier launch left behind."""
        path = self._store.folder / STUDIES_NAME
        path.unlink(missing_ok=True)
        if searching := [plan for plan in plans if plan.trial_count]:
            storage = JournalStorage(JournalFileBackend(str(path), HeldByTheStore()))
            for plan in searching:
                with quiet_optuna():
                    name = f"{plan.cell.arch} on {plan.cell.env}"
                    self._studies[plan.key] = optuna.create_study(
                        storage=storage, study_name=name, direction="maximize"
                    )
                self.extend_study(plan)
        query = "SELECT * FROM runs WHERE source = 'trained' AND NOT superseded"
        current = {self._folder(run): run["run_id"] for run in self._store.db.execute(query)}
        for folder in set((self._store.folder / CURVES_FOLDER).glob("*/*/*-r*")) - current.keys():
            shutil.rmtree(folder, ignore_errors=True)
        for folder, run_id in current.items():
            if not (folder / "complete").exists():
                self.begin_curve(run_id)
                self.extend_curve(run_id, [], last=True)

    def extend_study(self, plan: CellPlan) -> None:
        for trial in plan.trials[self._told.get(plan.key, 0) :]:
            frozen = optuna.create_trial(
                state=STATES.get(trial.status, TrialState.FAIL),
                value=trial.value,
                params=plan.sampler.params(trial.draw),
                distributions=plan.sampler.distributions,
                user_attrs={"status": trial.status, plan.search.metric: [run.value for run in trial.runs]},
            )
            self._studies[plan.key].add_trial(frozen)
        self._told[plan.key] = len(plan.trials)

    def begin_curve(self, run_id: str) -> None:
        """Start the run's event file afresh, from the points that the store holds."""
        db = self._store.db
        folder = self._folder(db.execute("SELECT * FROM runs WHERE run_id = ?", [run_id]).fetchone())
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        self._event_files[run_id] = folder / f"events.out.tfevents.{int(time.time())}.memsweep"
        points = db.execute("SELECT * FROM curves WHERE run_id = ? ORDER BY steps", [run_id])
        self._append(run_id, [file_header(), *map(_event, points)])

    def extend_curve(self, run_id: str, points: Iterable[Progress], last: bool) -> None:
        with suppress(FileNotFoundError):  # deleting these copies is no reason to stop a sweep
            self._append(run_id, [_event(asdict(point)) for point in points])
            if last:
                self._event_files.pop(run_id).with_name("complete").touch()

    def _append(self, run_id: str, events: Iterable[bytes]) -> None:
        with self._event_files[run_id].open("ab") as file:
            file.writelines(events)

    def _folder(self, run: sqlite3.Row) -> Path:
        role = f"trial{run['trial']}" if run["phase"] == "search" else "test"
        parts = (_file_name(run["env"]), _file_name(run["arch"]), f"{role}-{run['run_id']}")
        return self._store.folder.joinpath(CURVES_FOLDER, *parts)


def _event(point: Mapping[str, Any]) -> bytes:
    return scalars_record(point["steps"], {tag: point[tag] for tag in SCALARS if point[tag] is not None})


def _file_name(name: str) -> str:
    safe = re.sub(r"^\.|[^\w.,=\[\]-]", "_", name, flags=re.ASCII)
    return safe if len(safe) <= 60 else f"{safe[:52]}~{hashlib.sha256(name.encode()).hexdigest()[:7]}"
