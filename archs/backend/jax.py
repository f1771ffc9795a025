"""The backend's operations in JAX. `tensorflow.py` says what each one means."""

import gc
import math
import os
import random
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import jax
import keras
import numpy as np
from jax.extend import core

from archs import compile_cache

Tensor = Any

_FLAGS = (
    "--xla_cpu_multi_thread_eigen=false",
    "--xla_cpu_parallel_codegen_split_count=1",
    "--xla_cpu_prefer_vector_width=512",
    "--xla_gpu_deterministic_ops=true",
)


def configure_for_training() -> None:
    """JAX reads the variables at its first operation, so a program that used it before us keeps its own settings."""
    os.environ.setdefault("XLA_FLAGS", " ".join(_FLAGS))
    os.environ.setdefault("PJRT_NPROC", "1")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or each worker takes 75% of a shared GPU
    if os.environ.get("CUDA_VISIBLE_DEVICES") == "":
        jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_default_matmul_precision", "highest")  # no TensorFloat-32
    jax.config.update("jax_compilation_cache_dir", str(compile_cache.jax_folder()))
    jax.config.update("jax_compilation_cache_max_size", compile_cache.MOST_BYTES)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
    gc.freeze()


def prepare_for_inspection() -> None:
    jax.config.update("jax_platforms", "cpu")


def seed_everything(seed: int) -> None:
    """Not `keras.utils.set_random_seed`, which imports TensorFlow."""
    keras.utils.clear_session(free_memory=False)  # Keras then seeds its own generator from Python's
    random.seed(seed)
    np.random.seed(seed)


def default_device() -> str:
    return f"/{jax.default_backend().upper()}:0"


def on_device(device: str) -> AbstractContextManager[Any]:
    kind, index = device.strip("/").lower().split(":")
    return jax.default_device(jax.devices(kind)[int(index)])


def wait_for(result: Any) -> None:
    jax.block_until_ready(result)


def peak_gpu_bytes() -> int:
    return jax.devices("gpu")[0].memory_stats()["peak_bytes_in_use"]


def as_tensor(value: Any) -> Tensor:
    return value if isinstance(value, jax.Array) else jax.numpy.array(value)


def gradient(function: Callable[[Any], tuple[Tensor, Any]], at: Any) -> tuple[Any, Any]:
    return jax.grad(function, has_aux=True)(at)


def branch(condition: Tensor, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
    return jax.lax.cond(condition, if_true, if_false)


def loop(body: Callable[[Tensor, Any], Any], carry: Any, length: int) -> Any:
    return jax.lax.fori_loop(0, length, body, carry)


def scan(
    step: Callable[[Any, Any], tuple[Any, Sequence[Tensor]]],
    carry: Any,
    inputs: Any,
    output_dtypes: Sequence[str] = ("float32",),
    reverse: bool = False,
) -> tuple[Any, tuple[Tensor, ...]]:
    carry, outputs = jax.lax.scan(step, carry, inputs, reverse=reverse)
    return carry, tuple(outputs)


def map_runs(function: Callable[..., Any]) -> Callable[..., Any]:
    """All runs at once, so that each operation is as many times larger."""
    return jax.vmap(function)


def jit(function: Callable[..., Any]) -> Callable[..., Any]:
    return jax.jit(function)


trace = jit  # JAX has no graphs that it does not compile


def dry_run(function: Callable[[], Any]) -> None:
    jax.eval_shape(function)


def eagerly() -> AbstractContextManager[Any]:
    return jax.disable_jit()


class JaxProgram:
    def __init__(self, function: Any) -> None:
        self._function = function

    def __call__(self, *arguments: Any) -> Any:
        self._nesting = jax.tree.structure(arguments)
        return self._function(*arguments)

    def call_flat(self, tensors: list[Tensor]) -> list[Tensor]:
        return jax.tree.leaves(self._function(*jax.tree.unflatten(self._nesting, tensors)))


Program = JaxProgram


def count_multiplications(function: Callable[[], Any]) -> int:
    return _multiplications(jax.make_jaxpr(function)().jaxpr)


def _multiplications(program: core.Jaxpr) -> int:
    total = 0
    for equation in program.eqns:
        shapes: list[Any] = [getattr(each.aval, "shape", ()) for each in (*equation.invars, *equation.outvars)]
        if equation.primitive.name == "dot_general":
            (summed, _), _ = equation.params["dimension_numbers"]
            total += math.prod(shapes[-1]) * math.prod(shapes[0][axis] for axis in summed)
        elif equation.primitive.name == "conv_general_dilated":
            outputs = shapes[1][equation.params["dimension_numbers"].rhs_spec[0]]
            total += math.prod(shapes[-1]) * math.prod(shapes[1]) // outputs
        repeats = equation.params["length"] if equation.primitive.name == "scan" else 1
        total += repeats * sum(map(_multiplications, core.jaxprs_in_params(equation.params)))
    return total
