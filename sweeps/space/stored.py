"""The space that a results folder holds."""

from pathlib import Path
from typing import Any, NamedTuple

from analysis.errors import InputError
from analysis.store import reading
from sweeps import terminal
from sweeps.space.document import Document


class StoredSpace(NamedTuple):
    document: Document  # with `--set` and `--quick` already applied
    quick: bool
    folder: Path  # of the user's files
    missing: str  # a sentence on those that are not there; empty if all are


def results_folder(name: str, quick: bool, out: str | Path | None) -> Path:
    return Path("results", name + "-quick" * quick) if out is None else Path(out)


def read_sweep_meta(folder: Path) -> dict[str, Any]:
    with reading(folder) as store:
        meta = store.meta()
    if "plans" not in meta:
        command = terminal.command("memsweep", "report", folder)
        raise InputError(f"{folder} holds no sweep. To see what it does hold, run: {command}")
    return meta


def read_stored_space(folder: Path) -> StoredSpace:
    meta = read_sweep_meta(folder)
    # The store knows the way from itself to the space's folder, which is wrong once only one of the two has moved.
    # The first release stored no way for a space without files of its own.
    recorded = (folder.resolve() / meta["space_folder"]).resolve() if meta["space_folder"] else Path.cwd()
    missing = {
        place: [name for name in meta["code"] if not (place / name).is_file()]
        for place in (recorded, Path.cwd())
        if place.is_dir()
    }
    found = min(missing, key=lambda place: len(missing[place]))
    sentence = (
        f"The sweep used {', '.join(missing[found])}, from {recorded}. "
        "If that has moved, run this command in the space's new folder."
    )
    return StoredSpace(meta["space"], meta["quick"], found, sentence if missing[found] else "")
