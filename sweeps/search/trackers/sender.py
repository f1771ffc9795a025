"""The child process, which compares the store with what the tracker holds and sends the difference."""

import os
from importlib import import_module
from pathlib import Path

import pandas  # noqa: F401 (slow to import, so not while the store is open)
from filelock import BaseFileLock, FileLock, Timeout
from platformdirs import user_cache_path

from analysis.errors import InputError
from sweeps.child import tell_parent
from sweeps.search.trackers.entries import RETIRED, TrackedFolder, Tracker


class Sender:
    def __init__(self, folder: Path, to: str) -> None:
        os.nice(10)  # training comes first
        self._folder, self._to = folder, to
        self._connect = import_module(f"{__package__}.to_{to}").connect
        self._tracker: Tracker | None = None
        self._held: dict[str, str | None] = {}
        self._sent = 0

    def send(self, with_report: bool) -> tuple[str, int, int, bool]:
        """Returns the fields of a `Delivery`, and until then tells the parent None whenever it has got further."""
        folder = TrackedFolder(self._folder)
        if not folder.is_begun and not with_report:  # its name and id are not stored yet
            return "", 0, 0, False
        if self._tracker is None:
            self._lock = _lock(f"sending-{self._to}-{folder.id}.lock")
            self._tracker = self._connect(folder.name, folder.id)
            self._held = self._tracker.held()
            tell_parent(None)
        tracker, runs, report, refusals = self._tracker, folder.runs(), folder.report() if with_report else [], []
        for entry in [*runs, *report]:
            if self._held.get(entry.key) != entry.version:
                try:
                    for _ in tracker.put(entry, folder.curve(entry)):
                        tell_parent(None)
                except Exception as error:
                    # If the tracker still answers, it refuses this entry, and that must not hold back the others.
                    self._held = tracker.held()
                    refusals.append(f"{entry.name}: {error}")
                else:
                    self._sent += entry.run_id is not None and self._held.get(entry.key) is None
                    self._held[entry.key] = entry.version
        for key in self._held.keys() - {entry.key for entry in runs} - {folder.report_key}:
            if self._held[key] != RETIRED:
                tracker.retire(key)
                self._held[key] = RETIRED
                tell_parent(None)
        if refusals:
            raise InputError(f"It refused {len(refusals):,}, such as {refusals[0]}")
        return tracker.place, len(runs), self._sent, bool(report)

    def close(self) -> None:
        """`Child` calls this when the parent has gone."""


def _lock(name: str) -> BaseFileLock:
    """Two senders would each add what is lacking. The lock is not in the results folder, which may be read-only."""
    lock = FileLock(user_cache_path("memsweep", ensure_exists=True) / name)
    try:
        lock.acquire(timeout=1)
    except Timeout:
        raise InputError("Another command is sending this sweep.") from None
    return lock
