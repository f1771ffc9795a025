"""Every change to a store. The names of tables and columns that callers pass are ours, never a user's."""

import json
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from analysis.cells import CellInfo, CellKey, SearchKey
from analysis.rules import UNFINISHED
from analysis.store.reader import Checkpoint, StoredRun, StoreReader

LARGEST_CHECKPOINT = 900_000_000  # SQLite refuses a value of 1 GB


class Store(StoreReader):
    """A writable store. Changes last once `commit` is called, or the `writing` block ends without an error."""

    def commit(self) -> None:
        self.db.commit()

    def put(self, table: str, rows: Iterable[Mapping[str, Any]]) -> None:
        """Insert or replace rows. Lists and dicts become JSON."""
        for row in rows:
            self.db.execute(_insert(table, list(row)), [_storable(value) for value in row.values()])

    def set_meta(self, **values: Any) -> None:
        self.put("meta", [{"key": key, "value": json.dumps(value)} for key, value in values.items()])

    def add_launch(
        self, command: str, versions: Mapping[str, Any], hardware: Mapping[str, Any], notes: Sequence[str] = ()
    ) -> int:
        """Record a command that writes, and return its number."""
        started = datetime.now(UTC).isoformat(timespec="seconds")
        row = {"started": started, "command": command, "versions": versions, "hardware": hardware, "notes": notes}
        self.put("launches", [row])
        return self.db.execute("SELECT MAX(launch) FROM launches").fetchone()[0]

    # Cells

    def put_cell(self, cell: CellKey, position: int, info: CellInfo) -> None:
        arch, env = cell
        self.put("cells", [{"arch": arch, "env": env, "position": position, "info": info.model_dump(mode="json")}])

    def append_cell(self, cell: CellKey, info: CellInfo) -> None:
        """List the cell last, unless it is listed already."""
        self.db.execute(
            "INSERT OR IGNORE INTO cells (arch, env, position, info) "
            "SELECT ?, ?, COALESCE(MAX(position) + 1, 0), ? FROM cells",
            [*cell, info.model_dump_json()],
        )

    def update_cell(self, cell: CellKey, info: CellInfo) -> None:
        self.db.execute("UPDATE cells SET info = ? WHERE arch = ? AND env = ?", [info.model_dump_json(), *cell])

    def remove_cell(self, cell: CellKey) -> None:
        """Its searches' and its test runs stay in the store, as superseded."""
        self.db.execute("DELETE FROM cells WHERE arch = ? AND env = ?", cell)
        self.db.execute(
            "UPDATE runs SET superseded = 1 WHERE arch = ? AND env = ? AND source = 'trained' AND phase != 'screen'",
            cell,
        )

    def restore_search(self, cell: CellKey) -> None:
        """Let the search runs of a cell that was once removed count again."""
        self.db.execute("UPDATE runs SET superseded = 0 WHERE arch = ? AND env = ? AND phase = 'search'", cell)

    def supersede(self, runs: Iterable[StoredRun]) -> None:
        """These runs no longer count. Those that are unfinished are deleted."""
        for run in runs:
            if run.status in UNFINISHED:
                self.delete_runs([run.run_id])
            else:
                self.update_run(run.run_id, superseded=True)

    def set_winner(self, search: SearchKey, trial: int | None) -> None:
        """Of a search's test runs, only its winner's count."""
        arch, env, repeat = search
        tests = self.runs(arch=arch, env=env, repeat=repeat, phase="test", source="trained")
        self.supersede(run for run in tests if run.trial != trial)
        for run in tests:
            if run.trial == trial and run.superseded:
                self.update_run(run.run_id, superseded=False)

    # Runs

    def update_run(self, run_id: str, **values: Any) -> None:
        assignments = ", ".join(f"{column} = ?" for column in values)
        self.db.execute(f"UPDATE runs SET {assignments} WHERE run_id = ?", [*map(_storable, values.values()), run_id])

    def add_notes(self, run_id: str, notes: Iterable[str]) -> None:
        (known,) = self.db.execute("SELECT notes FROM runs WHERE run_id = ?", [run_id]).fetchone()
        self.update_run(run_id, notes=list(dict.fromkeys([*json.loads(known), *notes])))

    def restart_run(self, run_id: str, steps: int) -> None:
        """Mark the run as running from `steps` on, and forget what an earlier attempt did after that."""
        self.db.execute("DELETE FROM curves WHERE run_id = ? AND steps > ?", [run_id, steps])
        self.update_run(run_id, status="running", steps=steps, seconds=None, error=None)

    def interrupt_running(self) -> None:
        self.db.execute("UPDATE runs SET status = 'interrupted' WHERE status = 'running'")

    def abandon(self) -> None:
        """After an error: undo what is not committed, and leave no run marked as running."""
        with suppress(sqlite3.OperationalError):  # on a full disk, the next launch marks them
            self.db.rollback()
            self.interrupt_running()
            self.commit()

    def delete_runs(self, run_ids: Iterable[str]) -> None:
        for run_id in run_ids:
            for table in ("curves", "evaluations", "checkpoints", "runs"):
                self.db.execute(f"DELETE FROM {table} WHERE run_id = ?", [run_id])

    def add_curve(self, run_id: str, columns: Sequence[str], points: Iterable[Sequence[Any]]) -> None:
        """Faster than `put` for a long curve."""
        self.db.executemany(_insert("curves", ["run_id", *columns]), ((run_id, *point) for point in points))

    def save_checkpoint(self, run_id: str, checkpoint: Checkpoint) -> None:
        """One that is too large is dropped, and the run would then resume from an earlier one, or start again."""
        if len(checkpoint.data) <= LARGEST_CHECKPOINT:
            self.put("checkpoints", [{"run_id": run_id, **checkpoint._asdict()}])

    def delete_checkpoint(self, run_id: str) -> None:
        self.db.execute("DELETE FROM checkpoints WHERE run_id = ?", [run_id])


def _insert(table: str, columns: Sequence[str]) -> str:
    return f"INSERT OR REPLACE INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"


def _storable(value: Any) -> Any:
    return json.dumps(value) if isinstance(value, Mapping | list | tuple) else value
