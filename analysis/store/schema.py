"""The store's format, which `schema.sql` defines, and how a store of an older format differs from it.

Format 2 added columns, and format 3 spells out the defaults of the stored space. A reader fills both in as it reads,
and a writer adds them. Format 3 also allows runs of the phase `screen`.
"""

import json
import sqlite3
from contextlib import closing
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

from analysis.errors import InputError

FORMAT_VERSION = 3
APPLICATION_ID = 0x4D535750  # "MSWP"


class Column(NamedTuple):
    name: str
    type: str
    required: bool
    default: str  # as SQL


def create_tables(db: sqlite3.Connection) -> None:
    db.executescript(
        f"PRAGMA auto_vacuum = INCREMENTAL; BEGIN; PRAGMA application_id = {APPLICATION_ID}; "
        f"PRAGMA user_version = {FORMAT_VERSION}; {files('analysis').joinpath('store/schema.sql').read_text()} COMMIT;"
    )


@cache
def current_tables() -> dict[str, list[Column]]:
    with closing(sqlite3.connect(":memory:")) as db:
        create_tables(db)
        names = db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        return {name: _columns(db, name) for (name,) in names}


def missing_columns(db: sqlite3.Connection, table: str) -> list[Column]:
    """The columns of the current format that this store's table lacks."""
    present = {column.name for column in _columns(db, table)}
    return [column for column in current_tables()[table] if column.name not in present]


def read_meta(db: sqlite3.Connection) -> dict[str, Any]:
    meta = {key: json.loads(value) for key, value in db.execute("SELECT key, value FROM meta")}
    if _version(db) < 3 and meta.get("space"):
        meta["space"] = _with_earlier_defaults(meta["space"])
    return meta


def _with_earlier_defaults(space: dict[str, Any]) -> dict[str, Any]:
    search, test = space.get("search") or {}, space.get("test") or {}
    trials = {} if str(search.get("sampler")).lower() == "grid" else {"trials": 8}
    blocks = {"search": {"repeats": 1} | trials | search, "test": {"seeds": 5} | test}
    return space | {"preset": space.get("preset"), "earlier_release": True} | blocks


def check_format(db: sqlite3.Connection, path: Path) -> None:
    if db.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
        raise InputError(f"{path} is not a memsweep store and was left as it is. Choose another folder.")
    if (version := _version(db)) > FORMAT_VERSION:
        raise InputError(
            f"{path} has format {version}, but this release reads up to {FORMAT_VERSION}. Upgrade memsweep."
        )


def migrate(db: sqlite3.Connection) -> None:
    """Bring an older store to the current format, in a transaction that is left open.

    The migration then lasts only if the command's first changes do, so a refused command leaves the old format.
    """
    if _version(db) == FORMAT_VERSION and not any(missing_columns(db, table) for table in current_tables()):
        return
    db.execute("BEGIN IMMEDIATE")
    for table in current_tables():
        for column in missing_columns(db, table):
            constraint = "NOT NULL" if column.required else ""
            db.execute(f"ALTER TABLE {table} ADD {column.name} {column.type} {constraint} DEFAULT {column.default}")
    _allow_screen_runs(db)
    db.execute("UPDATE meta SET value = ? WHERE key = 'space'", [json.dumps(read_meta(db).get("space"))])
    db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def _allow_screen_runs(db: sqlite3.Connection) -> None:
    """SQLite cannot alter a CHECK, so the table is copied."""
    table, *indexes = (sql for (sql,) in db.execute("SELECT sql FROM sqlite_master WHERE tbl_name = 'runs'") if sql)
    db.execute(table.replace("runs", "copy", 1).replace("('search', 'test')", "('screen', 'search', 'test')"))
    db.execute("INSERT INTO copy SELECT * FROM runs ORDER BY rowid")
    for statement in ("DROP TABLE runs", "ALTER TABLE copy RENAME TO runs", *indexes):
        db.execute(statement)


def _version(db: sqlite3.Connection) -> int:
    return db.execute("PRAGMA user_version").fetchone()[0]


def _columns(db: sqlite3.Connection, table: str) -> list[Column]:
    described = db.execute(f"PRAGMA table_info({table})")
    return [Column(name, kind, bool(required), default or "NULL") for _, name, kind, required, default, _ in described]
