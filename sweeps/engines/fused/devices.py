"""TensorFlow's threads and devices, which it does not take from Ray's shares."""

import os
from contextlib import suppress


def configure() -> None:
    """One thread, so that a run takes one core and gives the same numbers on any number of them."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    import tensorflow as tf

    # These raise once TensorFlow has started; a program that used it before us keeps its own settings.
    with suppress(RuntimeError):
        tf.config.threading.set_intra_op_parallelism_threads(1)
        tf.config.threading.set_inter_op_parallelism_threads(1)
    with suppress(RuntimeError):
        for gpu in tf.config.list_physical_devices("GPU"):
            tf.config.experimental.set_memory_growth(gpu, True)


def default_device() -> str:
    """The first GPU that this process can see, or else the CPU."""
    import tensorflow as tf

    return "/GPU:0" if tf.config.list_logical_devices("GPU") else "/CPU:0"
