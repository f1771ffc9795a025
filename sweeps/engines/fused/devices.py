"""TensorFlow's threads and devices, which it does not take from Ray's shares."""

import gc
import os
from contextlib import suppress

# Compiling rivals training in a short run. With these it takes a quarter less, and the programs are no slower.
CPU_COMPILER_FLAGS = (
    "--xla_backend_optimization_level=1",
    "--xla_llvm_disable_expensive_passes=true",
    "--xla_backend_extra_options=xla_cpu_disable_slp_vectorizer,xla_cpu_disable_loop_unrolling",
    "--xla_cpu_parallel_codegen_split_count=1",
    "--xla_cpu_multi_thread_eigen=false",
)


def configure() -> None:
    """One thread, so that a run takes one core and gives the same numbers on any number of them."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    import tensorflow as tf

    gpus = tf.config.list_physical_devices("GPU")
    if not gpus:
        os.environ.setdefault("XLA_FLAGS", " ".join(CPU_COMPILER_FLAGS))
    # These raise once TensorFlow has started; a program that used it before us keeps its own settings.
    with suppress(RuntimeError):
        tf.config.threading.set_intra_op_parallelism_threads(1)
        tf.config.threading.set_inter_op_parallelism_threads(1)
    with suppress(RuntimeError):
        for gpu in gpus:
            tf.config.experimental.set_memory_growth(gpu, True)
    gc.freeze()  # tracing makes many objects, and each full collection would walk all of TensorFlow's again


def default_device() -> str:
    """The first GPU that this process can see, or else the CPU."""
    import tensorflow as tf

    return "/GPU:0" if tf.config.list_logical_devices("GPU") else "/CPU:0"
