"""The SQLite file in a results folder: opening it safely, and writing rows."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from importlib.resources import files
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from analysis.errors import InputError

FORMAT_VERSION = 1
STORE_NAME = "store.sqlite"
APPLICATION_ID = 0x4D535750  # "MSWP"


class Store:
    """A writable store. Changes last once `commit` is called, or the `writing` block ends without an error."""

    def __init__(self, folder: Path, db: sqlite3.Connection) -> None:
        self.folder = folder
        self.db = db

    def put(self, table: str, rows: Iterable[Mapping[str, Any]]) -> None:
        """Insert or replace rows. The table and column names are ours, never a user's. Lists and dicts become JSON."""
        for row in rows:
            statement = f"INSERT OR REPLACE INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})"
            self.db.execute(statement, [_storable(value) for value in row.values()])

    def set_meta(self, **values: Any) -> None:
        self.put("meta", [{"key": key, "value": json.dumps(value)} for key, value in values.items()])

    def add_launch(self, command: str, versions: Mapping[str, Any], hardware: Mapping[str, Any]) -> int:
        started = datetime.now(UTC).isoformat(timespec="seconds")
        self.put("launches", [{"started": started, "command": command, "versions": versions, "hardware": hardware}])
        return self.db.execute("SELECT MAX(launch) FROM launches").fetchone()[0]

    def commit(self) -> None:
        self.db.commit()


@contextmanager
def reading(folder: str | Path) -> Iterator[sqlite3.Connection]:
    """A read-only, consistent view, also while a sweep writes."""
    path = Path(folder) / STORE_NAME
    if not path.is_file():
        raise InputError(f"{folder} holds no {STORE_NAME}. Give the folder that a sweep or an import wrote to.")
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True, timeout=60)) as db:
            db.row_factory = sqlite3.Row
            db.execute("BEGIN")
            _check_format(db, path)
            yield db
    except sqlite3.DatabaseError as error:
        raise InputError(f"{path} is damaged ({error}) and was left as it is. Restore it from a copy.") from error


@contextmanager
def writing(folder: str | Path) -> Iterator[Store]:
    """The folder's store, created if need be, for one writer at a time."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / STORE_NAME
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise InputError(f"Another command is writing to {folder}. Wait for it, or choose another --out.") from None
    try:
        if not path.exists():
            _create(path)
        with reading(folder) as db:
            if (verdict := db.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                raise sqlite3.DatabaseError(verdict)
        with closing(sqlite3.connect(path, timeout=60)) as db:
            db.row_factory = sqlite3.Row
            db.execute("PRAGMA journal_mode = WAL")
            db.execute("PRAGMA synchronous = NORMAL")
            yield Store(folder, db)
            db.commit()
    finally:
        lock.release()


def _create(path: Path) -> None:
    draft = path.with_suffix(".draft")
    draft.unlink(missing_ok=True)
    with closing(sqlite3.connect(draft)) as db:
        header = f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION};"
        db.executescript(f"{header} BEGIN; {files('analysis').joinpath('schema.sql').read_text()} COMMIT;")
    draft.replace(path)


def _check_format(db: sqlite3.Connection, path: Path) -> None:
    if db.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
        raise InputError(f"{path} is not a memsweep store and was left as it is. Choose another folder.")
    version = db.execute("PRAGMA user_version").fetchone()[0]
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format {version}, but this release reads up to {FORMAT_VERSION}. Upgrade memsweep."
        )


def _storable(value: Any) -> Any:
    return json.dumps(value) if isinstance(value, Mapping | list | tuple) else value
