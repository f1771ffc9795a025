"""TensorFlow's threads and devices, which it does not take from Ray's shares."""

import ctypes
import gc
import os
import platform
from contextlib import suppress

from sweeps.engines.fused.compiler import USUAL_FLAGS

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # glibc's names for these are M_...


def configure() -> None:
    """One thread, so that a run takes one core and gives the same numbers on any number of them."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    import tensorflow as tf

    gpus = tf.config.list_physical_devices("GPU")
    if not gpus:
        os.environ.setdefault("XLA_FLAGS", USUAL_FLAGS)
    # These raise once TensorFlow has started; a program that used it before us keeps its own settings.
    with suppress(RuntimeError):
        tf.config.threading.set_intra_op_parallelism_threads(1)
        tf.config.threading.set_inter_op_parallelism_threads(1)
    with suppress(RuntimeError):
        for gpu in gpus:
            tf.config.experimental.set_memory_growth(gpu, True)
    # On recent GPUs TensorFlow otherwise rounds the operands of a float32 product to 10 bits.
    tf.config.experimental.enable_tensor_float_32_execution(False)
    _keep_freed_memory()
    gc.freeze()  # tracing makes many objects, and each full collection would walk all of TensorFlow's again


def _keep_freed_memory() -> None:
    """Every call of a program allocates its buffers anew. glibc would hand them back, to be faulted in page by page."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_MMAP_THRESHOLD, 32 * 2**20)
        libc.mallopt(_TRIM_THRESHOLD, 256 * 2**20)


def default_device() -> str:
    """The first GPU that this process can see, or else the CPU."""
    import tensorflow as tf

    return "/GPU:0" if tf.config.list_logical_devices("GPU") else "/CPU:0"
