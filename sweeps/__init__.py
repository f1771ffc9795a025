"""Sweeps over memory architectures. Names load on first use, because Ray is slow to import."""

import sys
from importlib import import_module
from pathlib import Path

import lazy_loader


def _import_our_own(package: str) -> None:
    """A script's or a notebook's folder comes first on the path, and may well hold an `analysis.py`."""
    root = Path(__file__).parents[1]
    sys.path.insert(0, str(root))
    try:
        found = import_module(package)
    finally:
        del sys.path[0]
    if Path(getattr(found, "__file__", None) or "").resolve() != (root / package / "__init__.py").resolve():
        raise ImportError(f"memsweep needs the name '{package}', which {found} has taken. Rename that module.")


_import_our_own("analysis")
_import_our_own("archs")

__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__,
    submod_attrs={
        "comparing.compare": ["compare"],
        "envs.task": ["Task"],
        "envs.task_checks": ["check_task"],
        "search.sweep": ["run_sweep"],
    },
)
