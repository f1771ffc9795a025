"""The child process, which compares the store with what the tracker holds and sends the difference."""

from contextlib import ExitStack
from importlib import import_module
from pathlib import Path

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from analysis.errors import InputError
from analysis.text import counted
from sweeps.child import tell_parent
from sweeps.search.trackers.entries import RETIRED, TrackedFolder, Tracker


class Sender:
    def __init__(self, folder: Path, to: str) -> None:
        self._folder, self._to = folder, to
        self._connect = import_module(f"{__package__}.to_{to}").connect
        import_module("pandas")  # now, and not while the store is open
        self._tracker: Tracker | None = None
        self._held: dict[str, str | None] = {}
        self._locks = ExitStack()

    def send(self, with_report: bool) -> str:
        """Says what the tracker then holds. Each time it gets further, it tells the parent how many runs it added."""
        folder = TrackedFolder(self._folder)
        if not folder.is_begun and not with_report:  # its name and id are not stored yet
            return ""
        if self._tracker is None:
            self._keep_others_out(folder.id)
            self._tracker = self._connect(folder.name, folder.id)
            self._held = self._tracker.held()
            tell_parent(0)
        tracker, runs, report, refusals = self._tracker, folder.runs(), folder.report() if with_report else [], []
        for entry in [*runs, *report]:
            if self._held.get(entry.key) != entry.version:
                try:
                    for _ in tracker.put(entry, folder.curve(entry)):
                        tell_parent(0)
                except Exception as error:
                    # If the tracker still answers, it refuses this entry, and that must not hold back the others.
                    self._held = tracker.held()
                    refusals.append(f"{entry.name}: {error}")
                else:
                    tell_parent(int(entry.run_id is not None and self._held.get(entry.key) is None))
                    self._held[entry.key] = entry.version
        for key in self._held.keys() - {entry.key for entry in runs} - {folder.report_key}:
            if self._held[key] != RETIRED:
                tracker.retire(key)
                self._held[key] = RETIRED
                tell_parent(0)
        if refusals:
            raise InputError(f"It refused {len(refusals):,}, such as {refusals[0]}")
        return f"{tracker.place} holds {counted(len(runs), 'run')}{' and the report' * bool(report)}"

    def close(self) -> None:
        self._locks.close()

    def _keep_others_out(self, sweep: str) -> None:
        """Two senders would each add what is lacking. The lock is not in the results folder, which may be read-only."""
        path = user_cache_path("memsweep", ensure_exists=True) / f"sending-{self._to}-{sweep}.lock"
        try:
            self._locks.enter_context(FileLock(path, timeout=0))
        except Timeout:
            raise InputError("Another command is sending this sweep.") from None
