"""XLA's settings on a CPU, where compiling rivals training in a short run."""

import ctypes
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

_SHARED_FLAGS = (
    "--xla_cpu_parallel_codegen_split_count=1 --xla_cpu_multi_thread_eigen=false"
    " --xla_disable_hlo_passes=tree_reduction_rewriter"  # it doubles the kernels of sums too short to gain from it
    " --xla_backend_extra_options=xla_cpu_disable_slp_vectorizer,xla_cpu_disable_loop_unrolling"
)
# Optimising less takes a quarter off the usual emitter's time. The direct one can afford it in full.
USUAL_FLAGS = f"--xla_backend_optimization_level=1 --xla_llvm_disable_expensive_passes=true {_SHARED_FLAGS}"
_DIRECT_FLAGS = f"{_SHARED_FLAGS},xla_cpu_disable_new_fusion_emitters"
# Operations that may write part of an array, or hide others that do.
_PARTIAL_WRITERS = ("While", "Call", "If", "Case", "TensorList", "Scatter", "Segment", "Update")


def writes_whole_arrays(operations: Iterable[Any]) -> bool:
    return not any(word in op.type for op in operations for word in _PARTIAL_WRITERS)


@contextmanager
def emitting_directly(suits: bool) -> Iterator[None]:
    """Compile with XLA's older emitter, if the program `suits` it and the flags are ours.

    That takes half as long, because all kernels share one module and skip MLIR. But it copies a whole array to write
    a part of it, which would make a loop over time quadratic.
    """
    is_used = suits and os.environ.get("XLA_FLAGS") == USUAL_FLAGS
    try:
        if is_used:
            _reload_flags(_DIRECT_FLAGS)
        yield
    finally:
        if is_used:
            _reload_flags(USUAL_FLAGS)


def _reload_flags(flags: str) -> None:
    """XLA reads its flags once, and TensorFlow has no setting per function. A build without these two keeps them."""
    import tensorflow as tf

    try:
        library = ctypes.CDLL(str(Path(tf.sysconfig.get_lib()) / "libtensorflow_framework.so.2"))
        reset, parse = library._ZN3xla15ResetFlagValuesEv, library._ZN3xla28ParseDebugOptionFlagsFromEnvEb
    except (OSError, AttributeError):
        return
    os.environ["XLA_FLAGS"] = flags
    reset()
    parse(True)
