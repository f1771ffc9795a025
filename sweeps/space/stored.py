"""The space that a results folder holds, and its code."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from importlib.metadata import packages_distributions, requires
from pathlib import Path
from typing import Any

import gymnasium

from analysis.errors import InputError
from analysis.store import reading
from archs.references import resolve
from archs.saved_code import Record, SavedCode, Untrusted, read_copy, recall
from sweeps import terminal
from sweeps.space.document import Document
from sweeps.space.expand import expand
from sweeps.space.user_files import make_references_relative, references_in


@dataclass(frozen=True)
class Vouching:
    """What the user has said about a stored folder's code."""

    code: Path | None = None  # a folder whose code may run
    accept_change: bool = False
    command: str | None = None  # what they ran, if not from Python


@dataclass(frozen=True)
class StoredSpace:
    folder: Path
    meta: dict[str, Any]
    document: Document  # with `--set` and `--quick` already applied
    record: Record

    def code(self, vouching: Vouching, references: Collection[str] | None = None) -> SavedCode:
        if references is None:
            references = references_in(expand(self.document))
        return recall_code(f"The sweep in {self.folder}", references, self.record, vouching)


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
    # No release stores a `root`. One that was put there would name other code than the user has trusted.
    document = {key: value for key, value in meta["space"].items() if key != "root"}
    # The first release stored no way to the folder of a space without files of its own.
    original = (folder.resolve() / meta["space_folder"]).resolve() if meta["space_folder"] else None
    make_references_relative(document, original or Path.cwd())
    used = {name for names in meta.get("files_used", {}).values() for files in names.values() for name in files}
    digests = {name: digest for name, digest in meta["code"].items() if name in used or "files_used" not in meta}
    copy = read_copy(folder.resolve() / meta["code_copy"]) if meta.get("code_copy") else None
    return StoredSpace(folder, meta, document, replace(copy or Record(digests), original=original))


def recall_code(owner: str, references: Collection[str], record: Record, vouching: Vouching) -> SavedCode:
    try:
        code = recall(references, record, vouching.code, vouching.accept_change, _is_installed_for_gymnasium)
    except Untrusted as refusal:
        raise InputError(f"{owner} names code. {refusal.with_fix(vouching.command)}") from None
    except ValueError as error:
        raise InputError(f"{owner} cannot get its code. {error}") from error
    if code.edited:
        terminal.say(
            f"{', '.join(code.edited)} changed in {code.original}. The saved copy is used; "
            "--accept-code-change takes the new code instead.",
            stderr=True,
        )
    return code


def _is_installed_for_gymnasium(reference: str) -> bool:
    """An id that an installed package registers, or a wrapper that one holds."""
    module, _, name = reference.rpartition(":")
    package = module.partition(".")[0]
    needs = (need for each in packages_distributions().get(package, ()) for need in [each, *(requires(each) or ())])
    if "__" in module or not any(re.match(r"gym(nasium)?\b(?![-_])(?!.*extra ==)", need) for need in needs):
        return False
    if not name.isidentifier():
        return module in (package, f"{package}.envs")
    try:
        found = resolve(reference) if "wrapper" in module else None
    except ValueError:
        return False
    return isinstance(found, type) and issubclass(found, gymnasium.Wrapper)
