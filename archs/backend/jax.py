"""The backend's operations in JAX. `tensorflow.py` says what each one means."""

import gc
import math
import os
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import jax
import keras
import numpy as np
from jax.extend import core

from archs import compile_cache
from archs.backend.xla_flags import DETERMINISM, add_flags, for_a_cpu

Tensor = Any


def configure_gpus() -> None:
    """JAX reads its variables at its first operation, so a program that used it before us keeps its own settings."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or each process takes 75% of a GPU
    jax.config.update("jax_default_matmul_precision", "highest")  # no TensorFloat-32


def configure_for_training() -> None:
    configure_gpus()
    add_flags(DETERMINISM, *for_a_cpu())
    os.environ.setdefault("PJRT_NPROC", "1")
    if os.environ.get("CUDA_VISIBLE_DEVICES") == "":
        jax.config.update("jax_platforms", "cpu")
    elif (platforms := os.environ.get("JAX_PLATFORMS")) and "cpu" not in platforms:  # networks are built there
        jax.config.update("jax_platforms", f"{platforms},cpu")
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


fetch = jax.device_get


@contextmanager
def forbidding_transfers() -> Iterator[None]:
    with jax.transfer_guard_host_to_device("disallow_explicit"), jax.transfer_guard_device_to_host("disallow"):
        yield


def gradient(function: Callable[[Any], tuple[Tensor, Any]], at: Any) -> tuple[Any, Any]:
    return jax.grad(function, has_aux=True)(at)


def with_own_gradient(function: Callable[..., Any], *arguments: Tensor) -> Any:
    def adapted(*arguments: Tensor) -> Any:
        outputs, gradient = function(*arguments)
        return outputs, lambda upstream: gradient(*jax.tree.leaves(upstream))

    return jax.custom_gradient(adapted)(*arguments)


def branch(condition: Tensor, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
    return jax.lax.cond(_in_any_run(condition), if_true, if_false)


# With a condition for each run, `vmap` would compute both sides.
_in_any_run = jax.custom_batching.custom_vmap(lambda condition: condition)
_in_any_run.def_vmap(lambda runs, is_mapped, condition: (condition.any(), False))


def loop(body: Callable[[Tensor, Any], Any], carry: Any, length: int | Tensor) -> Any:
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


def uniform(seed: Tensor, iteration: Tensor, purpose: int, shape: tuple[int, ...]) -> Tensor:
    count, word = math.prod(shape), jax.numpy.uint32
    a = jax.lax.iota(word, -(-count // 4))
    b, c, d = (jax.numpy.full_like(a, value) for value in (0, word(iteration), purpose))
    first, second = (jax.numpy.full_like(a, np.uint32(factor)) for factor in (0xD2511F53, 0xCD9E8D57))
    for index in range(10):
        key_0, key_1 = word(seed) + np.uint32(index * 0x9E3779B9 % 2**32), np.uint32(index * 0xBB67AE85 % 2**32)
        a, b, c, d = jax.lax.mulhi(second, c) ^ b ^ key_0, second * c, jax.lax.mulhi(first, a) ^ d ^ key_1, first * a
    words = jax.numpy.stack([a, b, c, d], -1).ravel()[:count]
    return (words % 2**23).astype("float32").reshape(shape) / 2**23


barrier = jax.lax.optimization_barrier


def jit(function: Callable[..., Any]) -> Callable[..., Any]:
    return jax.jit(function)


trace = jit  # JAX has no graphs that it does not compile


def dry_run(function: Callable[[], Any]) -> None:
    jax.eval_shape(function)


def eagerly() -> AbstractContextManager[Any]:
    return jax.disable_jit()


class JaxProgram:
    def __init__(self, function: Any) -> None:
        # On a CPU the first of these would remove each `barrier` before it has had its effect.
        skipped = {"xla_disable_hlo_passes": "cse_barrier_expander,tree_reduction_rewriter"}
        self.call_flat = jax.jit(function, compiler_options=skipped if jax.default_backend() == "cpu" else None)

    def __call__(self, *arguments: Any) -> Any:
        return self.call_flat(*arguments)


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
