"""Networks: an encoder, a memory core and heads. Names load on first use, because TensorFlow is slow to import."""

from contextlib import nullcontext
from typing import Any

import lazy_loader

from archs.quiet import without_backend_logs

_load, __dir__, __all__ = lazy_loader.attach(
    __name__,
    submod_attrs={
        "backend": ["scan"],
        "conformance": ["check_core"],
        "core": ["Core"],
        "encoder": ["Encoder"],
        "export": ["to_onnx"],
        "policy": ["load_policy"],
    },
)


def __getattr__(name: str) -> Any:
    with without_backend_logs() if name in __all__ else nullcontext():
        return _load(name)
