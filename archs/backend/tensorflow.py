"""The backend's operations in TensorFlow."""

import gc
import math
import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

import keras
import tensorflow as tf

from archs import compile_cache
from archs.backend.tensorflow_flow import branch, gradient, loop, map_runs, scan  # noqa: F401 (part of the backend)

Tensor = Any

_CPU_FLAGS = (
    "--xla_cpu_parallel_codegen_split_count=1",
    "--xla_cpu_multi_thread_eigen=false",
    "--xla_cpu_prefer_vector_width=512",
    "--xla_cpu_scheduler_type=CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
    # The rest shorten compiling, which rivals training in a short run.
    "--xla_backend_extra_options=xla_cpu_disable_slp_vectorizer,xla_cpu_disable_loop_unrolling",
    "--xla_disable_hlo_passes=tree_reduction_rewriter",
)


def configure_for_training() -> None:
    """One thread, so that a run takes one CPU and gives the same numbers on any number of them."""
    gpus = tf.config.list_physical_devices("GPU")
    os.environ.setdefault("XLA_FLAGS", "--xla_gpu_deterministic_ops=true" if gpus else " ".join(_CPU_FLAGS))
    if gpus:
        tf.config.experimental.enable_op_determinism()
    # These raise once TensorFlow has started; a program that used it before us keeps its own settings.
    with suppress(RuntimeError):
        tf.config.threading.set_intra_op_parallelism_threads(1)
        tf.config.threading.set_inter_op_parallelism_threads(1)
    with suppress(RuntimeError):
        for gpu in gpus:
            tf.config.experimental.set_memory_growth(gpu, True)
    # On recent GPUs TensorFlow otherwise rounds the operands of a float32 product to 10 bits.
    tf.config.experimental.enable_tensor_float_32_execution(False)
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})  # XLA does that work again
    gc.freeze()  # tracing makes many objects, and each full collection would walk all of TensorFlow's again


def prepare_for_inspection() -> None:
    """For a process that only builds networks to look at their shapes."""
    if not tf.executing_eagerly():  # the user's environment has imported RLlib, which turns it off
        tf.compat.v1.enable_v2_behavior()
    with suppress(RuntimeError):  # the user's environment has already started TensorFlow
        tf.config.set_visible_devices([], "GPU")


def seed_everything(seed: int) -> None:
    """Every generator from which a layer may draw its initial weights."""
    keras.utils.set_random_seed(seed)


def default_device() -> str:
    """The first GPU that this process can see, or else the CPU."""
    return "/GPU:0" if tf.config.list_logical_devices("GPU") else "/CPU:0"


def on_device(device: str) -> AbstractContextManager[Any]:
    return tf.device(device)


def wait_for(result: Any) -> None:
    """Until the device has computed it."""
    tf.test.experimental.sync_devices()


def peak_gpu_bytes() -> int:
    return tf.config.experimental.get_memory_info("GPU:0")["peak"]


def as_tensor(value: Any) -> Tensor:
    """For an array in a hot loop, where `keras.ops.convert_to_tensor` costs several times as much."""
    return value if isinstance(value, tf.Tensor) else tf.constant(value)


def jit(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, compiled by XLA."""
    return tf.function(function, jit_compile=True, autograph=False)


def trace(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` as a graph that runs one operation at a time, for work that would not repay compiling."""
    return tf.function(function, autograph=False)


def dry_run(function: Callable[[], Any]) -> None:
    """Trace `function`, which computes nothing but raises whatever its shapes or its Python would."""
    tf.function(function, autograph=False).get_concrete_function()


def eagerly() -> AbstractContextManager[Any]:
    """In this context a `scan` over one step is not traced, so its step may create weights. Here it never is."""
    return nullcontext()


class TensorFlowProgram:
    """A pure function of nested tensors or arrays, made by `jit` or `trace`. All calls must have the same shapes.

    A call skips TensorFlow's matching of arguments to traces. What the function compiles is cached on disk.
    """

    def __init__(self, function: Any) -> None:
        self._function = function
        self._traced: Any = None

    def __call__(self, *arguments: Any) -> Any:
        tensors = [as_tensor(argument) for argument in tf.nest.flatten(arguments)]
        shapes = [(tensor.shape, tensor.dtype) for tensor in tensors]
        if self._traced is None:
            self._traced = self._function.get_concrete_function(*tf.nest.pack_sequence_as(arguments, tensors))
            self._shapes, self._captured = shapes, self._traced.captured_inputs
            with compile_cache.using_entry(f"{tf.__version__} {self._traced.name} {shapes}"):
                results = self.call_flat(tensors)
        elif shapes == self._shapes:
            results = self.call_flat(tensors)
        else:
            raise ValueError(f"This program was traced for {self._shapes}, not {shapes}.")
        return tf.nest.pack_sequence_as(self._traced.structured_outputs, results or [])

    def call_flat(self, tensors: list[Tensor]) -> list[Tensor]:
        """For a hot loop, after one ordinary call: flat arguments, unchecked, to flat results."""
        return self._traced.inference_fn.call_flat(*tensors, *self._captured)


Program = TensorFlowProgram


def count_multiplications(function: Callable[[], Any]) -> int:
    """In the function's matrix products and convolutions. It must have no loop."""
    return sum(
        map(_multiplications, tf.function(function, autograph=False).get_concrete_function().graph.get_operations())
    )


def _multiplications(op: tf.Operation) -> int:
    if op.type == "Einsum":
        operands = op.get_attr("equation").decode().partition("->")[0].split(",")
        axes = (zip(letters, x.shape, strict=True) for letters, x in zip(operands, op.inputs, strict=True))
        return math.prod({letter: size for pairs in axes for letter, size in pairs}.values())
    if "MatMul" in op.type:
        return math.prod(op.outputs[0].shape) * op.inputs[0].shape[-1]
    if op.type in ("Conv2D", "Conv3D", "DepthwiseConv2dNative"):
        return math.prod(op.outputs[0].shape[:-1]) * math.prod(op.inputs[1].shape)
    return 0
