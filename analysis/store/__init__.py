"""The SQLite file in a results folder. All of memsweep's SQL is in this package.

`reading` gives a `StoreReader`, which has the queries. `writing` gives a `Store`, which also has the changes.
"""

from analysis.store.opening import STORE_NAME, is_being_written, is_out_of_space, locked, reading, writing
from analysis.store.reader import Checkpoint, StoredRun, StoreReader
from analysis.store.schema import FORMAT_VERSION
from analysis.store.writer import Store

__all__ = [
    "FORMAT_VERSION",
    "STORE_NAME",
    "Checkpoint",
    "Store",
    "StoreReader",
    "StoredRun",
    "is_being_written",
    "is_out_of_space",
    "locked",
    "reading",
    "writing",
]
