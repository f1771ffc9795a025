"""Copies of the store for optuna-dashboard and TensorBoard. They grow with the sweep, and are never read back."""

import hashlib
import re
import struct
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import optuna
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock, JournalStorage
from optuna.trial import TrialState

from analysis.cells import SearchKey
from analysis.store import Store, StoredRun
from sweeps.engines.protocol import Diagnostics, Progress
from sweeps.search.protocol import SearchPlan
from sweeps.search.sampling import quiet_optuna

STUDIES_NAME = "optuna.log"
CURVES_FOLDER = "tensorboard"
_EVENT_FILES = "events.out.tfevents.*.memsweep"
CURVE_FILES = f"{CURVES_FOLDER}/*/*/*-r*/{_EVENT_FILES}"
SCALARS = ("return_mean", "return_last100", "episode_length", *Diagnostics._fields)
STATES = {"done": TrialState.COMPLETE, "pruned": TrialState.PRUNED}


class NoLock(JournalFileOpenLock):
    """The store's lock already keeps other writers out, and Optuna's own lock file would outlive a kill."""

    def acquire(self) -> bool:
        return True

    def release(self) -> None:
        """Nothing was taken."""


class Dashboards:
    def __init__(self, store: Store, plans: Sequence[SearchPlan]) -> None:
        """Catches up with the store, whatever an earlier launch left behind."""
        self._store = store
        self._studies: dict[SearchKey, optuna.Study] = {}
        self._trials_copied: Counter[SearchKey] = Counter()
        self._event_files: dict[str, Path] = {}
        self._storage: JournalStorage | None = None
        self.add_studies(plans)
        self._rebuild_curves()

    def extend_study(self, plan: SearchPlan) -> None:
        for trial in plan.history[self._trials_copied[plan.key] :]:
            frozen = optuna.create_trial(
                state=STATES.get(trial.status, TrialState.FAIL),
                value=trial.value,
                params=plan.sampler.params(trial.draw),
                distributions=plan.sampler.distributions,
                user_attrs={"status": trial.status, plan.metric: [run.value for run in trial.runs]},
            )
            self._studies[plan.key].add_trial(frozen)
        self._trials_copied[plan.key] = len(plan.history)

    def begin_curve(self, run: StoredRun) -> None:
        """Start the run's event file afresh, from the points that the store holds."""
        folder = self._folder(run)
        _remove_curve(folder)
        folder.mkdir(parents=True, exist_ok=True)
        path = self._event_files[run.run_id] = folder / f"events.out.tfevents.{int(time.time())}.memsweep"
        points = self._store.curve(run.run_id, "steps", *SCALARS)
        _append_events(path, [{"file_version": "brain.Event:2"}, *(_event(*point) for point in points)])

    def extend_curve(self, run_id: str, points: Iterable[Progress], last: bool) -> None:
        events = [_event(point.steps, *(getattr(point, tag) for tag in SCALARS)) for point in points]
        with suppress(FileNotFoundError):  # deleting these copies is no reason to stop a sweep
            _append_events(self._event_files[run_id], events)
            if last:
                self._event_files.pop(run_id).with_name("complete").touch()

    def add_studies(self, plans: Sequence[SearchPlan]) -> None:
        for plan in (plan for plan in plans if plan.info.trials):
            if self._storage is None:
                path = self._store.folder / STUDIES_NAME
                path.unlink(missing_ok=True)
                self._storage = JournalStorage(JournalFileBackend(str(path), NoLock(str(path))))
            name = f"{plan.cell.arch} on {plan.cell.env}" + f", search {plan.repeat}" * (plan.info.repeats > 1)
            with quiet_optuna():
                study = optuna.create_study(storage=self._storage, study_name=name, direction="maximize")
            self._studies[plan.key] = study
            self.extend_study(plan)

    def _rebuild_curves(self) -> None:
        current = {self._folder(run): run for run in self._store.runs(source="trained", superseded=False)}
        for folder in {path.parent for path in self._store.folder.glob(CURVE_FILES)} - current.keys():
            _remove_curve(folder)
        for folder, run in current.items():
            if not (folder / "complete").exists():
                self.begin_curve(run)
                self.extend_curve(run.run_id, [], last=True)

    def _folder(self, run: StoredRun) -> Path:
        role = f"trial{run.trial}" if run.phase == "search" else run.phase
        role = f"search{run.repeat}-{role}" if run.repeat else role
        return self._store.folder / CURVES_FOLDER / _file_name(run.env) / _file_name(run.arch) / f"{role}-{run.run_id}"


def _remove_curve(folder: Path) -> None:
    """Only our own files, since TensorBoard's folder may also hold a user's runs."""
    for path in [*folder.glob(_EVENT_FILES), folder / "complete"]:
        path.unlink(missing_ok=True)
    with suppress(OSError):
        folder.rmdir()


def _event(steps: int, *scalars: float | None) -> dict[str, Any]:
    values = [{"tag": tag, "simple_value": x} for tag, x in zip(SCALARS, scalars, strict=True) if x is not None]
    return {"step": steps, "summary": {"value": values}}


def _append_events(path: Path, events: Iterable[dict[str, Any]]) -> None:
    """A record is the event's length and the event, each with its checksum. tensorboardX's writers cannot append."""
    from tensorboardX.proto.event_pb2 import Event  # imports PyTorch if that is installed, which a dry run can spare
    from tensorboardX.record_writer import masked_crc32c

    with path.open("ab") as file:
        for fields in events:
            event = Event(wall_time=time.time(), **fields).SerializeToString()
            for part in (struct.pack("<Q", len(event)), event):
                file.write(part + struct.pack("<I", masked_crc32c(part)))


def _file_name(name: str) -> str:
    safe = re.sub(r"^\.|[^\w.,=\[\]-]", "_", name, flags=re.ASCII)
    return safe if len(safe) <= 60 else f"{safe[:52]}~{hashlib.sha256(name.encode()).hexdigest()[:7]}"
