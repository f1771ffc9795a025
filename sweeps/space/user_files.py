"""Gathers the user's files, which are copied to the workers and whose changes a resumed sweep must notice."""
# ruff: noqa: PTH111, PTH112, PTH113 (pathlib's versions raise on a name that is too long, or with no home folder)

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from archs import definitions
from archs.local_imports import imported_files, referenced_files
from archs.references import suggest
from sweeps.envs.tasks import TASKS
from sweeps.space.document import Document
from sweeps.space.limits import MAX_USER_FILE_BYTES
from sweeps.space.problems import KeyPath, Problems
from sweeps.space.schema import ARCH_CODE_KEYS, LIBRARY_BLOCKS
from sweeps.space.space import Cell, Space
from sweeps.space.values import SpaceSetting


def _names_code(path: KeyPath) -> bool:
    """Whether the setting at `path` can name code, as in `file.py:Name`."""
    return path in (*ARCH_CODE_KEYS, ("env", "id")) or (path[:2] == ("env", "wrappers") and path[3:] == ("id",))


def _is_handed_on(path: KeyPath) -> bool:
    return any(path[: len(block)] == block for block in LIBRARY_BLOCKS)


def references_in(space: Space) -> list[str]:
    """All that the space names to be imported or read."""
    values = [(path, value) for cell in space.cells for path, each in cell.settings.items() for value in each.samples()]
    return sorted({*(f"{name}:" for name in space.files), *references_among(values)})


def references_among(values: Iterable[tuple[KeyPath, Any]]) -> Iterator[str]:
    """An engine's library imports any dotted name that it is given in place of a class."""
    for path, value in values:
        if isinstance(value, dict | list | tuple):
            parts = value.items() if isinstance(value, dict) else enumerate(value)
            yield from references_among(((*path, key), part) for key, part in parts)
        elif isinstance(value, str):
            is_dotted = re.search(r"[\w/]\.[a-zA-Z_]", value)
            if (_names_code(path) and ":" in value) or (_is_handed_on(path) and is_dotted):
                yield value


def make_references_relative(document: Document, folder: Path) -> None:
    """Workers and later commands run copies of the files, so the document may name none by its absolute path."""

    def relative(value: Any, is_code: bool) -> Any:
        if isinstance(value, dict):  # a grid, a choice or a wrapper
            return value | {key: relative(value[key], is_code) for key in ("grid", "choice", "id") if key in value}
        if isinstance(value, list):
            return [relative(each, is_code) for each in value]
        location, colon, name = value.rpartition(":") if isinstance(value, str) and is_code else (value, "", "")
        if not (isinstance(location, str) and location.startswith(("/", "~/"))):
            return value
        return f"{os.path.relpath(os.path.expanduser(location), folder)}{colon}{name}"

    def rewrite(entry: Any, path: KeyPath, is_code: bool = True) -> None:
        if isinstance(entry, dict) and path[0] in entry:
            if path[1:]:
                rewrite(entry[path[0]], path[1:], is_code)
            else:
                entry[path[0]] = relative(entry[path[0]], is_code)

    if isinstance(document.get("files"), str):
        document["files"] = [document["files"]]
    rewrite(document, ("files",), is_code=False)
    rewrite(document, ("model", "encoder"))
    for env in _entries(document.get("envs")).values():
        if relative(env.get("id"), True) != env.get("id"):
            env["name"] = env.get("name") or env["id"]
        rewrite(env, ("id",))
        rewrite(env, ("wrappers",))
        rewrite(env, ("model", "encoder"))
    for name, arch in _entries(document.get("archs")).items():
        if relative(name, True) != name:
            arch.setdefault("core", name)
        for entry in [arch, *_entries(arch.get("envs")).values()]:
            rewrite(entry, ("init_from",), is_code=False)
            for path in (*ARCH_CODE_KEYS, ("encoder",)):
                rewrite(entry, path)


def _entries(block: Any) -> dict[Any, dict[str, Any]]:
    """Those that are mappings, by name or position. The document has not been checked yet."""
    items = block.items() if isinstance(block, dict) else enumerate(block) if isinstance(block, list) else ()
    return {key: entry for key, entry in items if isinstance(entry, dict)}


def normalise_starts(space: Space) -> None:
    """So that `./first/` and `first` give the same run ids."""
    for cell in space.cells:
        if isinstance(folder := cell.value("init_from"), str):
            cell.settings["init_from",] = SpaceSetting(os.path.normpath(folder), cell.origin("init_from"))


def gather_user_files(
    space: Space, folder: Path, problems: Problems
) -> tuple[dict[str, bytes], dict[str, dict[str, list[str]]]]:
    """`Space.user_files` and `Space.files_used`. Any of the user's code may read the files listed under `files`."""
    files = _Files(folder, problems)
    listed = files.add_listed(space.files)
    envs: dict[str, list[str]] = {}
    archs: dict[str, list[str]] = {}
    for cell in space.cells:
        of_env, of_arch = (
            files.add_referenced(cell, "env"),
            files.add_referenced(cell, *(path[0] for path in ARCH_CODE_KEYS)),
        )
        of_arch |= files.add_policy(cell)
        is_built_in = not of_env and str(cell.value("env", "id")) in TASKS
        envs[cell.env] = [] if is_built_in else sorted(of_env | listed)
        archs[cell.arch] = sorted({*archs.get(cell.arch, ()), *of_arch, *(listed if of_arch else ())})
    return dict(sorted(files.contents.items())), {"env": envs, "arch": archs}


class _Files:
    """Reads each file once, together with the files that it imports. A file's key is its path from `folder`."""

    def __init__(self, folder: Path, problems: Problems) -> None:
        self.contents: dict[str, bytes] = {}
        self._imports: dict[str, list[Path]] = {}
        self._folder, self._problems, self._bytes_left = folder, problems, MAX_USER_FILE_BYTES

    def add_listed(self, names: tuple[str, ...]) -> set[str]:
        keys = set()
        for index, name in enumerate(names):
            path, origin = self._folder / name, ("files", index)
            if os.path.isfile(path):
                keys.add(self._add(path, origin)[0])
            elif name and os.path.isdir(path):
                inside = filter(os.path.isfile, path.rglob("*"))
                keys.update(self._add(each, origin)[0] for each in inside if "__pycache__" not in each.parts)
            else:
                self._problems.add(origin, f"There is no file or folder {path}.")
        return keys

    def add_referenced(self, cell: Cell, *blocks: str | int) -> set[str]:
        """The keys of all the files that the cell's references in these blocks run."""
        references = [
            (reference, setting.origin, path)
            for path, setting in cell.settings.items()
            if path[0] in blocks and _names_code(path)
            for reference in setting.samples()
            if isinstance(reference, str) and ":" in reference
        ]
        keys: set[str] = set()
        for reference, origin, key in references:
            try:
                definitions.require([reference])
            except ValueError as error:
                self._problems.stop(origin, str(error))
            paths, location = list(referenced_files(reference, self._folder)), reference.rpartition(":")[0]
            keys.update(*(self._add(path, origin) for path in paths))
            if not paths and location.endswith(".py") and _is_handed_on(key):  # the probe reports the others
                nearest = suggest(location, [path.name for path in self._folder.glob("*.py")])
                self._problems.add(origin, f"There is no file {self._folder / location}.{nearest}")
        return keys

    def add_policy(self, cell: Cell) -> set[str]:
        """The files of the policy that the cell starts from. The probe reports a missing one."""
        folder = cell.value("init_from")
        paths = [self._folder / folder / name for name in ("policy.json", "weights.npz") if isinstance(folder, str)]
        return {self._add(path, cell.origin("init_from"))[0] for path in paths if os.path.isfile(path)}

    def _add(self, path: Path, origin: KeyPath) -> list[str]:
        """The file's key, followed by those of the files that it imports, directly or not."""
        keys, pending = [], [path]
        while pending:
            path = pending.pop()
            key = Path(os.path.relpath(path, self._folder)).as_posix()
            if key not in self.contents:
                self._read(path, key, origin)
            if key not in keys:
                keys.append(key)
                pending += self._imports.get(key, [])
        return keys

    def _read(self, path: Path, key: str, origin: KeyPath) -> None:
        try:
            with path.open("rb") as file:
                self.contents[key] = file.read(self._bytes_left + 1)
        except OSError as error:
            self._problems.add(origin, f"Cannot read {key}: {error.strerror}.")
            return
        self._bytes_left -= len(self.contents[key])
        if self._bytes_left < 0:
            self._problems.stop(origin, f"With {key}, the files for the workers pass {MAX_USER_FILE_BYTES:,} bytes.")
        if path.suffix == ".py":
            self._imports[key] = list(imported_files(self.contents[key], path.parent, self._folder))
