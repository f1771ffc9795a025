"""One launch of a sweep on its folder: taking the store over, and leaving it fit to resume whatever happens."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from analysis import store as stores
from sweeps import machine
from sweeps.search import continuation, terminal
from sweeps.search.coordinator import Coordinator
from sweeps.search.ledger import Ledger, recall
from sweeps.search.logs import logging_to
from sweeps.search.messages import SweepStopped
from sweeps.search.plan import CellPlan
from sweeps.search.standing import runs_of
from sweeps.space import Space


@dataclass(frozen=True)
class Launch:
    command: str
    retry_failed: bool = False
    accept_code_change: bool = False
    gpus_per_run: float = 0
    local: bool = True


@contextmanager
def launched(space: Space, plans: Sequence[CellPlan], folder: Path, launch: Launch) -> Iterator[Coordinator]:
    with full_disk_as_a_stop(folder), stores.writing(folder) as store:
        changes = continuation.review(store.db, folder, space, plans, launch.accept_code_change)
        number = store.add_launch(launch.command, machine.versions(), machine.hardware())
        continuation.adopt(store, number, space, plans, changes, launch.retry_failed)
        for note in changes.notes:
            terminal.say(f"The report will say: {note}", stderr=True)
        ledger = Ledger(store, number, space.folder)
        with logging_to(folder), _marking_interruptions(ledger):
            yield Coordinator(space, plans, ledger, launch.gpus_per_run, launch.local)


def rehearse(space: Space, plans: Sequence[CellPlan], folder: Path, accept_code_change: bool) -> None:
    """Tell the plans what the folder holds, and refuse what a real launch would. Writes nothing."""
    if (folder / stores.STORE_NAME).exists():
        with stores.reading(folder) as db:
            stale = continuation.review(db, folder, space, plans, accept_code_change).stale_runs
            for plan in plans:
                for run in runs_of(db, plan.key):
                    if run["run_id"] not in stale:
                        recall(db, plan, run)
                plan.release()


@contextmanager
def full_disk_as_a_stop(folder: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.OperationalError) as error:
        if not stores.is_out_of_space(error):
            raise
        raise SweepStopped(f"The disk that holds {folder} is full ({error}). Free some space.") from error


@contextmanager
def _marking_interruptions(ledger: Ledger) -> Iterator[None]:
    try:
        yield
    except BaseException:
        with suppress(sqlite3.OperationalError):  # on a full disk, the next launch does it
            ledger.db.rollback()
            ledger.interrupt_all()
            ledger.store.commit()
        raise
