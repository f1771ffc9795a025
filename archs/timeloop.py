"""The one loop over time, and the only place where cores touch TensorFlow directly."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla

Tensor = Any


def scan(
    step: Callable[[Any, Any], tuple[Any, Sequence[Tensor]]],
    carry: Any,
    inputs: Any,
    output_dtypes: Sequence[str] = ("float32",),
    reverse: bool = False,
    count: Tensor | None = None,
) -> tuple[Any, tuple[Tensor, ...]]:
    """Run `carry, outputs = step(carry, inputs[t])` over the first axis, and stack the outputs.

    `carry` and `inputs` are tensors or nested tuples of them. `outputs` is a flat tuple with `output_dtypes`.
    `count` stops a compiled loop early, and the later outputs then mean nothing.
    This is a loop with a fixed count because `keras.ops.scan` does not compile under a gradient, and because
    unrolling compiles far slower and runs at half the speed.
    """
    sequences = tf.nest.flatten(inputs)
    length = sequences[0].shape[0]
    if length == 1:
        carry, outputs = step(carry, tf.nest.map_structure(lambda x: tf.squeeze(x, 0), inputs))
        return carry, tuple(tf.expand_dims(output, 0) for output in outputs)

    readers = [tf.TensorArray(x.dtype, length, element_shape=x.shape[1:]).unstack(x) for x in sequences]
    shapes: list[tf.TensorShape] = []

    def body(done: Tensor, carry: Any, writers: tuple[tf.TensorArray, ...]) -> tuple[Any, ...]:
        t = length - 1 - done if reverse else done
        next_carry, outputs = step(carry, tf.nest.pack_sequence_as(inputs, [reader.read(t) for reader in readers]))
        shapes[:] = [output.shape for output in outputs]
        next_carry = tf.nest.map_structure(_shaped_like, next_carry, carry)
        return done + 1, next_carry, tuple(w.write(t, output) for w, output in zip(writers, outputs, strict=True))

    _, carry, writers = tf.while_loop(
        lambda done, *_: done < (length if count is None else count),
        body,
        (0, carry, tuple(tf.TensorArray(dtype, length) for dtype in output_dtypes)),
        maximum_iterations=length,
        parallel_iterations=1,
    )
    return carry, tuple(tf.ensure_shape(w.stack(), [length, *shape]) for w, shape in zip(writers, shapes, strict=True))


def has_gpu() -> bool:
    return bool(tf.config.list_physical_devices("GPU"))


def is_compiling_for_cpu() -> bool:
    return tf.__internal__.get_enclosing_xla_context() is not None and not has_gpu()


def stored_transpose(x: Tensor) -> Tensor:
    """A transpose that XLA may not merge with what comes before or after. Only for compiled code, with no gradient."""
    return xla.optimization_barrier(tf.transpose(xla.optimization_barrier(x)[0]))[0]


def _shaped_like(tensor: Tensor, example: Tensor) -> Tensor:
    tensor.set_shape(example.shape)
    return tensor
