"""Sweeps over memory architectures. Names load on first use, because Ray is slow to import."""

import sys
from importlib import import_module
from pathlib import Path
from typing import Any

_HOMES = {
    "Task": "sweeps.envs.task",
    "check_task": "sweeps.envs.task_checks",
    "compare": "sweeps.comparing.compare",
    "run_sweep": "sweeps.search.sweep",
}
__all__ = list(_HOMES)


def _import_our_own(package: str) -> None:
    """A script's or a notebook's folder comes first on the path, and may well hold an `analysis.py`."""
    sys.path.insert(0, str(Path(__file__).parents[1]))
    try:
        found = import_module(package)
    finally:
        del sys.path[0]
    if not hasattr(found, "_HOMES"):
        raise ImportError(f"memsweep needs the name '{package}', which {found} has taken. Rename that module.")


_import_our_own("analysis")
_import_our_own("archs")


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'sweeps' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
