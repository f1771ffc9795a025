"""The backend's operations in TensorFlow."""

import gc
import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla

from archs import compile_cache
from archs.backend.tensorflow_flow import (  # noqa: F401 (part of the backend)
    branch,
    gradient,
    loop,
    map_runs,
    scan,
    with_own_gradient,
)
from archs.backend.xla_flags import DETERMINISM, add_flags, for_a_cpu

Tensor = Any

_FOR_A_CPU = (
    # XLA's older code generator takes half the time. Without the second option it does not vectorise work in place.
    *for_a_cpu("xla_cpu_disable_new_fusion_emitters", "-hoist-runtime-checks=false"),
    # The first pass would undo the scatters of a `scan`, and the second only adds kernels.
    "--xla_disable_hlo_passes=scatter_expander,tree_reduction_rewriter",
)


def configure_gpus() -> None:
    """Memory is taken as it is needed, unless TensorFlow has already started, and float32 means that."""
    with suppress(RuntimeError):
        for gpu in tf.config.list_physical_devices("GPU"):
            tf.config.experimental.set_memory_growth(gpu, True)
    # On recent GPUs TensorFlow otherwise rounds the operands of a float32 product to 10 bits.
    tf.config.experimental.enable_tensor_float_32_execution(False)


def configure_for_training() -> None:
    """One thread, so that a run takes one CPU and gives the same numbers on any number of them."""
    configure_gpus()
    if tf.config.list_physical_devices("GPU"):
        add_flags(DETERMINISM)
        tf.config.experimental.enable_op_determinism()
    else:
        add_flags(*_FOR_A_CPU)
    with suppress(RuntimeError):  # a program that used TensorFlow before us keeps its own settings
        tf.config.threading.set_intra_op_parallelism_threads(1)
        tf.config.threading.set_inter_op_parallelism_threads(1)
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


def fetch(tensor: Tensor) -> np.ndarray:
    """A download that is meant."""
    return np.asarray(tensor)


def forbidding_transfers() -> AbstractContextManager[Any] | None:
    """A context in which an upload raises, and so does a download from a GPU but by `fetch`. Only JAX has one."""
    return None


def uniform(seed: Tensor, iteration: Tensor, purpose: int, shape: tuple[int, ...]) -> Tensor:
    """On [0, 1), and the same on every backend and device.

    It is Philox-4x32-10 (Salmon et al., 2011), with the seed as its key and the other two as its counter's high words.
    """
    key, counter = tf.cast([seed], tf.uint64), tf.cast([0, tf.cast(iteration, tf.int64) + purpose * 2**32], tf.uint64)
    flat = tf.raw_ops.StatelessRandomUniformV2(
        shape=[math.prod(shape)], key=key, counter=counter, alg=tf.random.Algorithm.PHILOX.value
    )
    return tf.reshape(flat, shape)


def barrier(tensors: Any) -> Any:
    """In compiled code, these tensors are computed once and stored: no kernel that reads them takes over that work."""
    return tf.nest.pack_sequence_as(tensors, xla.optimization_barrier(*tf.nest.flatten(tensors)))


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
            self._call = self._traced.inference_fn.call_flat
            with compile_cache.using_entry(f"{tf.__version__} {self._traced.name} {shapes}"):
                results = self.call_flat(*tensors)
        elif shapes == self._shapes:
            results = self.call_flat(*tensors)
        else:
            raise ValueError(f"This program was traced for {self._shapes}, not {shapes}.")
        return tf.nest.pack_sequence_as(self._traced.structured_outputs, results or [])

    def call_flat(self, *arguments: Tensor) -> Sequence[Tensor]:
        """For a hot loop, and a function whose arguments and results are not nested. It checks no shapes."""
        if self._traced is None:
            return self(*arguments)
        return self._call(*[tf.constant(x) if type(x) is np.ndarray else x for x in arguments], *self._captured)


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
