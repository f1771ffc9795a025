"""The loop over time, and the only place where cores touch TensorFlow directly."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla

Tensor = Any
Step = Callable[[Any, Any], tuple[Any, Sequence[Tensor]]]


def scan(
    step: Step,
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

    def body(t: Tensor, carry: Any, writers: tuple[tf.TensorArray, ...]) -> tuple[Any, ...]:
        carry, outputs = step(carry, tf.nest.pack_sequence_as(inputs, [reader.read(t) for reader in readers]))
        shapes[:] = [output.shape for output in outputs]
        return carry, tuple(writer.write(t, output) for writer, output in zip(writers, outputs, strict=True))

    writers = tuple(tf.TensorArray(dtype, length) for dtype in output_dtypes)
    carry, writers = _loop(body, carry, writers, length, reverse, count)
    return carry, tuple(tf.ensure_shape(w.stack(), [length, *shape]) for w, shape in zip(writers, shapes, strict=True))


def scan_in_place(
    step: Step, carry: Any, inputs: Any, examples: Sequence[Tensor], reverse: bool = False, count: Tensor | None = None
) -> tuple[Any, tuple[Tensor, ...]]:
    """`scan`, where no automatic gradient passes. `examples` has the shapes and dtypes of one step's outputs.

    It writes by scattering, the only partial write that XLA's quicker code generator does without a whole copy.
    """
    length = tf.nest.flatten(inputs)[0].shape[0]
    if length == 1 or not is_compiling_for_cpu():
        return scan(step, carry, inputs, [example.dtype for example in examples], reverse, count)

    def body(t: Tensor, carry: Any, stacks: tuple[Tensor, ...]) -> tuple[Any, ...]:
        carry, outputs = step(carry, tf.nest.map_structure(lambda x: tf.gather(x, t), inputs))
        index = tf.reshape(t, (1, 1))
        pairs = zip(stacks, outputs, strict=True)
        return carry, tuple(tf.tensor_scatter_nd_update(stack, index, tf.expand_dims(x, 0)) for stack, x in pairs)

    stacks = tuple(tf.zeros((length, *example.shape), example.dtype) for example in examples)
    return _loop(body, carry, stacks, length, reverse, count)


def has_gpu() -> bool:
    return bool(tf.config.list_physical_devices("GPU"))


def is_compiling_for_cpu() -> bool:
    return tf.__internal__.get_enclosing_xla_context() is not None and not has_gpu()


def stored(x: Tensor) -> Tensor:
    """XLA may not merge what comes before this with what comes after. Only for compiled code, with no gradient."""
    return xla.optimization_barrier(x)[0]


def _loop(body: Callable[..., Any], carry: Any, records: Any, length: int, reverse: bool, count: Tensor | None) -> Any:
    def advance(done: Tensor, carry: Any, records: Any) -> tuple[Any, ...]:
        next_carry, records = body(length - 1 - done if reverse else done, carry, records)
        return done + 1, tf.nest.map_structure(_shaped_like, next_carry, carry), records

    return tf.while_loop(
        lambda done, *_: done < (length if count is None else count),
        advance,
        (0, carry, records),
        maximum_iterations=length,
        parallel_iterations=1,
    )[1:]


def _shaped_like(tensor: Tensor, example: Tensor) -> Tensor:
    tensor.set_shape(example.shape)
    return tensor
