"""The few operations that `keras.ops` lacks, from TensorFlow or from JAX.

Keras picks its backend once for a process, from the variable KERAS_BACKEND, and this package follows it. Cores and the
fused engine reach the framework through these names alone. A device is "/CPU:0", "/GPU:0" and so on.
"""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any

import keras

Tensor = Any
Step = Callable[[Any, Any], tuple[Any, Sequence[Tensor]]]  # what `scan` repeats

NAME = keras.config.backend()
if NAME not in ("tensorflow", "jax"):
    raise ImportError(f"memsweep cannot run on Keras's {NAME} backend. Set KERAS_BACKEND to tensorflow or jax.")
if TYPE_CHECKING:
    from archs.backend import tensorflow as _framework
else:
    _framework = import_module(f"archs.backend.{NAME}")

# Setting up a process.
configure_gpus = _framework.configure_gpus
configure_for_training = _framework.configure_for_training
prepare_for_inspection = _framework.prepare_for_inspection
seed_everything = _framework.seed_everything

# Devices.
default_device = _framework.default_device
on_device = _framework.on_device
wait_for = _framework.wait_for
peak_gpu_bytes = _framework.peak_gpu_bytes
as_tensor = _framework.as_tensor
fetch = _framework.fetch
forbidding_transfers = _framework.forbidding_transfers

# Inside a program.
gradient = _framework.gradient
with_own_gradient = _framework.with_own_gradient
branch = _framework.branch
loop = _framework.loop
scan = _framework.scan
uniform = _framework.uniform
barrier = _framework.barrier

# Making and reading programs.
jit = _framework.jit
trace = _framework.trace
dry_run = _framework.dry_run
eagerly = _framework.eagerly
Program = _framework.Program
count_multiplications = _framework.count_multiplications


def map_runs(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` on each run of a pack. Its arguments and results gain a first axis, the run."""

    def mapped(*stacked: Any) -> Any:
        if keras.tree.flatten(stacked)[0].shape[0] > 1:
            return _framework.map_runs(function)(*stacked)
        # A pack of one keeps its matrix products two-dimensional, which a CPU does faster.
        results = function(*keras.tree.map_structure(lambda x: keras.ops.squeeze(x, 0), stacked))
        return keras.tree.map_structure(lambda x: keras.ops.expand_dims(x, 0), results)

    return mapped


def is_gpu(device: str) -> bool:
    return "GPU" in device.upper()
