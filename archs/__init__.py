"""Networks: an encoder, a memory core and heads. Names load on first use, because TensorFlow is slow to import."""

from importlib import import_module
from typing import Any

_HOMES = {
    "Core": "archs.core",
    "Encoder": "archs.encoder",
    "check_core": "archs.conformance",
    "load_policy": "archs.policy",
    "scan": "archs.backend",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'archs' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
