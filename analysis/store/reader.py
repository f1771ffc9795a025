"""Every query of a store. The names of tables and columns that callers pass are ours, never a user's."""

import re
import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from analysis.cells import CellInfo, CellKey, SearchKey
from analysis.rules import Phase, Status
from analysis.store.schema import Column, current_tables, missing_columns, read_meta

if TYPE_CHECKING:
    import pandas as pd

_CHUNK_ROWS = 100_000
_ROW_ORDER = {
    "runs": "arch, env, repeat, phase, trial, seed",
    "curves": "run_id, steps",
    "evaluations": "run_id, kind, label",
    "launches": "launch",
    "throughput": "rowid",
}


class StoredRun(NamedTuple):
    """The columns of `runs` that a sweep or an import reads back. `config`, `draw` and `machine` are JSON text."""

    run_id: str
    arch: str
    env: str
    phase: Phase
    trial: int
    seed: int
    status: Status
    steps: int
    score: float | None
    auc: float | None
    config: str
    draw: str
    source: str
    superseded: bool
    machine: str | None
    repeat: int
    params: int | None
    seconds: float | None
    error: str | None

    @property
    def cell(self) -> CellKey:
        return self.arch, self.env

    @property
    def search(self) -> SearchKey:
        return self.arch, self.env, self.repeat


class Checkpoint(NamedTuple):
    steps: int
    data: bytes


class StoreReader:
    def __init__(self, folder: Path, db: sqlite3.Connection) -> None:
        self.folder = folder
        self.db = db

    def execute(self, query: str, values: Sequence[Any] = ()) -> sqlite3.Cursor:
        """For a query of one's own, as in a test or a notebook. It sees only the columns that the file has."""
        return self.db.execute(query, values)

    def meta(self) -> dict[str, Any]:
        return read_meta(self.db)

    def cells(self) -> dict[CellKey, CellInfo]:
        rows = self.db.execute("SELECT arch, env, info FROM cells ORDER BY position")
        return {(arch, env): CellInfo.model_validate_json(info) for arch, env, info in rows}

    def runs(self, **wanted: Any) -> list[StoredRun]:
        """The runs whose columns have the wanted values, in the order in which they were first stored."""
        condition = " AND ".join(f"{column} = :{column}" for column in wanted) or "TRUE"
        query = f"{self._select('runs', StoredRun._fields)} WHERE {condition} ORDER BY rowid"
        return [StoredRun(*row) for row in self.db.execute(query, wanted)]

    def run(self, run_id: str) -> StoredRun:
        (run,) = self.runs(run_id=run_id)
        return run

    def curve(self, run_id: str, *columns: str) -> list[tuple[Any, ...]]:
        query = f"{self._select('curves', columns)} WHERE run_id = ? ORDER BY steps"
        return [tuple(point) for point in self.db.execute(query, [run_id])]

    def info_scores(self, run_id: str) -> dict[str, float | None]:
        """The run's score on each of its environment's `info_metrics`."""
        query = "SELECT label, score FROM evaluations WHERE run_id = ? AND kind = 'info'"
        return dict(self.db.execute(query, [run_id]))

    def evaluated(self, run_id: str) -> set[tuple[str, str]]:
        """The kind and label of each of the run's further scores."""
        rows = self.db.execute("SELECT kind, label FROM evaluations WHERE run_id = ?", [run_id])
        return {(kind, label) for kind, label in rows}

    def checkpoint(self, run_id: str) -> Checkpoint | None:
        row = self.db.execute("SELECT steps, data FROM checkpoints WHERE run_id = ?", [run_id]).fetchone()
        return None if row is None else Checkpoint(*row)

    def table(self, name: str, with_rows: bool = True) -> "pd.DataFrame":
        """A whole table. Its types come from the schema, so that an empty table or column has them too."""
        import pandas as pd  # slow to import

        types = {column.name: _pandas_type(column) for column in current_tables()[name]}
        cursor = self.db.cursor()
        cursor.row_factory = None  # plain tuples, which pandas takes much faster
        cursor.execute(f"{self._select(name, types)} ORDER BY {_ROW_ORDER[name]} {'' if with_rows else 'LIMIT 0'}")
        frames: list[pd.DataFrame] = []
        while (rows := cursor.fetchmany(_CHUNK_ROWS)) or not frames:
            frames.append(pd.DataFrame.from_records(rows, columns=list(types)).astype(types))
        return pd.concat(frames, ignore_index=True)

    def copy_compactly(self, path: Path, every: int = 1) -> None:
        """Write a copy to publish: only test runs' curves, `every` points merged into one, no checkpoints or paths."""
        with closing(sqlite3.connect(path)) as copy:
            self.db.backup(copy)
            # A merged point has the returns of all its episodes, and the other columns of its last iteration.
            copy.executescript(
                f"""
                CREATE TEMP TABLE merged AS
                SELECT run_id, max(steps) AS steps, sum(episodes) AS episodes,
                    coalesce(sum(return_mean * episodes) / sum(episodes), avg(return_mean)) AS return_mean
                FROM (SELECT *, row_number() OVER (PARTITION BY run_id ORDER BY steps) - 1 AS n FROM curves)
                GROUP BY run_id, n / {every:d};
                DELETE FROM curves WHERE (run_id, steps) NOT IN (SELECT run_id, steps FROM merged);
                UPDATE curves SET episodes = merged.episodes, return_mean = merged.return_mean
                FROM merged WHERE (curves.run_id, curves.steps) = (merged.run_id, merged.steps);
                """
            )
            copy.create_function("without_out", 1, lambda command: re.sub(r" --out[ =]('[^']*'|\S+)", "", command))
            copy.executescript(
                """
                DELETE FROM curves WHERE run_id IN (SELECT run_id FROM runs WHERE phase != 'test');
                DELETE FROM checkpoints;
                UPDATE runs SET policy = NULL;
                UPDATE launches SET command = without_out(command);
                UPDATE meta SET value = 'null' WHERE key = 'space_folder';
                PRAGMA journal_mode = DELETE;
                VACUUM;
                """
            )

    def _select(self, table: str, columns: Iterable[str]) -> str:
        """The start of a query, in which a column that an older store lacks has its default."""
        defaults = {column.name: f"{column.default} AS {column.name}" for column in missing_columns(self.db, table)}
        return f"SELECT {', '.join(defaults.get(name, name) for name in columns)} FROM {table}"


def _pandas_type(column: Column) -> str:
    return {"TEXT": "str", "REAL": "float64", "INTEGER": "int64" if column.required else "Int64"}[column.type]
