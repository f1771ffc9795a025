"""XLA's settings on a CPU, where compiling rivals training in a short run."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

_ONE_THREAD = "--xla_cpu_parallel_codegen_split_count=1 --xla_cpu_multi_thread_eigen=false"
_OPTIONS = "--xla_backend_extra_options=xla_cpu_disable_slp_vectorizer,xla_cpu_disable_loop_unrolling"
_SKIPPED = "--xla_disable_hlo_passes=tree_reduction_rewriter"  # it doubles the kernels of sums too short to gain
# Optimising less takes a quarter off the usual emitter's time. The direct one can afford it in full.
_OPTIMISE_LESS = "--xla_backend_optimization_level=1 --xla_llvm_disable_expensive_passes=true"
USUAL_FLAGS = f"{_ONE_THREAD} {_OPTIMISE_LESS} {_OPTIONS} {_SKIPPED}"
_DIRECT_FLAGS = (
    f"{_ONE_THREAD} {_OPTIONS},xla_cpu_disable_new_fusion_emitters"
    f" {_SKIPPED},scatter_expander"  # a scatter that is not expanded into a loop writes in place
    " --xla_cpu_prefer_vector_width=512 --xla_cpu_scheduler_type=CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"
)
# Operations that write part of an array other than by a scatter.
_PARTIAL_WRITERS = ("TensorList", "DynamicUpdate", "SliceUpdate", "Inplace")


def quickest_emitter(graph: Any) -> AbstractContextManager[None]:
    """A context in which to compile the traced `graph`."""
    return emitting_directly(suits_direct(graph))


def suits_direct(graph: Any) -> bool:
    if any(word in kind for kind in {op.type for op in graph.get_operations()} for word in _PARTIAL_WRITERS):
        return False
    return all(suits_direct(function.graph) for function in graph._functions.values())


@contextmanager
def emitting_directly(suits: bool) -> Iterator[None]:
    """Compile with XLA's older emitter, if the program `suits` it and the flags are ours.

    That takes half as long, because all kernels share one module and skip MLIR. But except in a scatter, it copies a
    whole array to write a part of it, which would make a loop over time quadratic.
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
