"""Finds the files in a folder that a reference or a Python file imports, without running anything."""

import ast
import os
import re
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from pathlib import Path

from archs import definitions

OUR_PACKAGES = ("archs", "sweeps", "analysis", "memsweep")
_LIBRARIES = {Path(sysconfig.get_path(kind)).resolve() for kind in ("stdlib", "platstdlib", "purelib", "platlib")}
_ENTRY_POINT = re.compile(r"([\w.]+):\w+")


def files_run_by(references: Iterable[str], folder: Path) -> dict[str, bytes]:
    """By their paths from `folder`."""
    files: dict[str, bytes] = {}
    pending = [path for reference in references for path in referenced_files(reference, folder)]
    while pending:
        path = pending.pop()
        if (name := Path(os.path.relpath(path, folder)).as_posix()) not in files:
            files[name] = path.read_bytes()
            pending += imported_files(files[name], path.parent, folder)
    return files


def referenced_files(reference: str, folder: Path) -> Iterable[Path]:
    """The file of `file.py:Name`, or the user's files that importing `module:Name` or loading a definition runs."""
    location = reference.rpartition(":")[0]
    if definitions.is_definition(location):
        return [path for module in definitions.modules_used(location) for path in _imported_here(module, folder)]
    return filter(os.path.isfile, [folder / location]) if location.endswith(".py") else _module_files(location, folder)


def imported_files(source: bytes, beside: Path, folder: Path) -> Iterator[Path]:
    """Those `beside` the file or in `folder`. Imports inside functions count too, and so do those by a literal name."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return
    for node in ast.walk(tree):
        level = getattr(node, "level", 0)
        for module in _modules_named_by(node):
            for root in [beside.joinpath(*[".."] * (level - 1))] if level else {beside, folder}:
                yield from _module_files(module, root, is_relative=bool(level))


def own_folders(folder: Path) -> list[Path]:
    """That one and those on the import path, but for the libraries' own."""
    return [each for each in (folder, *(Path(entry).resolve() for entry in sys.path if entry)) if not is_library(each)]


def is_library(path: Path) -> bool:
    return "site-packages" in path.parts or any(map(path.is_relative_to, _LIBRARIES))


def _imported_here(module: str, folder: Path) -> list[Path]:
    """A notebook may have added a folder to the import path, which the workers do not have."""
    return next(filter(None, (list(_module_files(module, root)) for root in own_folders(folder))), [])


def _modules_named_by(node: ast.AST) -> list[str]:
    match node:
        case ast.Import(names):
            return [alias.name for alias in names]
        case ast.ImportFrom(module, names):
            return [".".join(filter(None, [module, alias.name])) for alias in names]
        case ast.Call(ast.Name("import_module") | ast.Attribute(attr="import_module"), [ast.Constant(str(name))]):
            return [name]
        case ast.Constant(str(text)) if entry_point := _ENTRY_POINT.fullmatch(text):
            return [entry_point[1]]
    return []


def _module_files(module: str, root: Path, is_relative: bool = False) -> Iterator[Path]:
    parts = module.split(".")
    if not all(parts) or (parts[0] in OUR_PACKAGES and not is_relative):
        return
    for length in range(1, len(parts) + 1):
        stem = root.joinpath(*parts[:length])
        yield from filter(os.path.isfile, [stem / "__init__.py", Path(f"{stem}.py")])
