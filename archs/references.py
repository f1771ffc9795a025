"""Import what a space names as `file.py:Name` or `module:Name`. Does not import TensorFlow."""

import difflib
import hashlib
import importlib
import importlib.util
import inspect
import json
import os
import site
import sys
import traceback
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from archs import definitions
from archs.local_imports import OUR_PACKAGES

# An environment variable, so that child processes find the same files.
CODE_ROOT_VARIABLE = "MEMSWEEP_CODE_ROOT"
UNPACKED = ".memsweep-unpacked"  # marks a root that holds a copy of the user's code, and lists its modules

_set_aside: dict[str, dict[str, ModuleType]] = {}  # the modules of each such root, while it is not in use


def code_root() -> Path:
    """The folder in which relative files are found."""
    return Path(os.environ.get(CODE_ROOT_VARIABLE, ".")).resolve()


@contextmanager
def using_code_root(folder: str | Path) -> Iterator[None]:
    """In an unpacked copy of a user's code, its own modules meanwhile take the place of any with the same names."""
    root, previous = str(Path(folder).resolve()), os.environ.get(CODE_ROOT_VARIABLE)
    names = _modules_of(root) if root != previous else {}
    others = _take_modules(names)
    sys.modules.update(_set_aside.pop(root, {}))
    os.environ[CODE_ROOT_VARIABLE] = root
    try:
        yield
    finally:
        if names:
            _set_aside[root] = _take_modules(names)
            sys.modules.update(others)
        if previous is None:
            del os.environ[CODE_ROOT_VARIABLE]
        else:
            os.environ[CODE_ROOT_VARIABLE] = previous


def own_modules(files: Iterable[str]) -> dict[str, str]:
    """The top-level names under which these files may be imported, each with its folder. A library keeps its name."""
    steps = [step for name in files if name.endswith(".py") for step in (Path(name), *Path(name).parents[:-1])]
    libraries = [*site.getsitepackages(), site.getusersitepackages()]
    return {
        step.stem: str(step.parent)
        for step in sorted(steps, key=lambda step: len(step.parts), reverse=True)  # the nearest comes last, and wins
        if step.stem not in (*sys.stdlib_module_names, *OUR_PACKAGES) and not PathFinder.find_spec(step.stem, libraries)
    }


@cache
def _modules_of(root: str | None) -> dict[str, str]:
    marker = Path(root or ".", UNPACKED)
    return json.loads(marker.read_bytes())["modules"] if root and os.path.isfile(marker) else {}  # noqa: PTH113


def _take_modules(packages: Collection[str]) -> dict[str, ModuleType]:
    names = [name for name in sys.modules if name.partition(".")[0] in packages] if packages else []
    return {name: sys.modules.pop(name) for name in names}


class _CopyFirst:
    """The originals may well be on the import path, as they are for a script in their folder."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        root = os.environ.get(CODE_ROOT_VARIABLE)
        folder = _modules_of(root).get(name)
        return PathFinder.find_spec(name, [os.path.normpath(f"{root}/{folder}")]) if folder else None


sys.meta_path.insert(0, _CopyFirst)


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence, with a leading space, that offers the nearest known name; empty if none is near."""
    by_lower = {candidate.lower(): candidate for candidate in known}
    nearest = difflib.get_close_matches(name.lower(), by_lower, n=1, cutoff=0.5)
    return f" Did you mean '{by_lower[nearest[0]]}'?" if nearest else ""


def resolve(reference: str) -> Any:
    """The object that `reference` names. Raises ValueError if the file, module or name is missing."""
    location, _, name = reference.rpartition(":")
    if not location or not name:
        raise ValueError(f"'{reference}' should look like 'file.py:Name' or 'module:Name'.")
    module = _import_file(code_root() / location) if location.endswith(".py") else _import_module(location)
    if not hasattr(module, name):
        raise ValueError(f"{location} defines no '{name}'.{suggest(name, vars(module))}")
    return getattr(module, name)


class _EnoughImported(BaseException):
    """Not an Exception, so that a script's own `except` lets it pass."""


def stop_if_importing() -> None:
    """A script may define an environment and then start a sweep of it. Importing it must stop short of that."""
    if any(frame.f_code is _import_file.__code__ for frame, _ in traceback.walk_stack(inspect.currentframe())):
        raise _EnoughImported


def _allow_imports_from(folder: Path) -> None:
    # Last on the path, so that a user's `analysis.py` cannot hide our package.
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def _import_module(name: str) -> ModuleType:
    _allow_imports_from(code_root())
    try:
        return definitions.load(name) if definitions.is_definition(name) else importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise ValueError(f"Cannot import '{name}': {error}. Install it, or put it beside the space file.") from error


def _import_file(path: Path) -> ModuleType:
    path = path.resolve()
    if not path.is_file():
        siblings = [sibling.name for sibling in path.parent.glob("*.py")]
        raise ValueError(f"There is no file {path}.{suggest(path.name, siblings)}")
    name = "memsweep_user_" + hashlib.sha256(bytes(path) + path.read_bytes()).hexdigest()[:16]
    if name not in sys.modules:
        _allow_imports_from(path.parent)
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None and spec.loader is not None
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            with suppress(_EnoughImported):
                spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
