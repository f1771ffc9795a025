"""Every public name of `sweeps`, `archs` and `analysis`. Each loads on first use, as it does there."""

from importlib import import_module
from typing import Any

import sweeps  # first, because it sees to it that a user's `analysis.py` does not hide ours

# isort: split
import analysis
import archs

_MODULES = {"plots": "analysis.plots", "tables": "analysis.tables"}
_HOMES = {name: package.__name__ for package in (sweeps, archs, analysis) for name in package.__all__} | {
    "InputError": "analysis.errors",
    "SweepStopped": "analysis.errors",
    "Settings": "archs.options",
}
__all__ = sorted({*_MODULES, *_HOMES})


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'memsweep' has no attribute '{name}'")
    return import_module(_MODULES[name]) if name in _MODULES else getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
