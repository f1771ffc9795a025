"""Import what a space names as `file.py:Name` or `module:Name`. Does not import TensorFlow."""

import difflib
import hashlib
import importlib
import importlib.util
import inspect
import os
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import Any

# An environment variable, so that child processes find the same files.
CODE_ROOT_VARIABLE = "MEMSWEEP_CODE_ROOT"


def code_root() -> Path:
    """The folder in which relative files are found."""
    return Path(os.environ.get(CODE_ROOT_VARIABLE, ".")).resolve()


@contextmanager
def using_code_root(folder: str | Path) -> Iterator[None]:
    previous = os.environ.get(CODE_ROOT_VARIABLE)
    os.environ[CODE_ROOT_VARIABLE] = str(Path(folder).resolve())
    try:
        yield
    finally:
        if previous is None:
            del os.environ[CODE_ROOT_VARIABLE]
        else:
            os.environ[CODE_ROOT_VARIABLE] = previous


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
        return importlib.import_module(name)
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
