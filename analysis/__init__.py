"""The results store, statistics and reports. Names load on first use, because pandas is slow to import."""

from importlib import import_module
from typing import Any

_HOMES = {"load": "analysis.loading"}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'analysis' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
