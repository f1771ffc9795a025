"""Sweeps over memory architectures. Names load on first use, because Ray is slow to import."""

from importlib import import_module
from typing import Any

_HOMES = {"run_sweep": "sweeps.search.sweep"}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'sweeps' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
