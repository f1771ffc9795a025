"""Gradients and control flow in TensorFlow.

XLA must know the trip count of every loop, or a GPU waits for the host after each step.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import tensorflow as tf

Tensor = Any
Stack = Any  # the outputs of a scan so far, as a tensor or a `tf.TensorArray`
Step = Callable[[Any, Any], tuple[Any, Sequence[Tensor]]]

_under_gradient = ContextVar("under_gradient", default=False)


@contextmanager
def _taking_gradient(is_taken: bool) -> Iterator[None]:
    outside = _under_gradient.set(is_taken)
    try:
        yield
    finally:
        _under_gradient.reset(outside)


def gradient(function: Callable[[Any], tuple[Tensor, Any]], at: Any) -> tuple[Any, Any]:
    """`function` returns a scalar and an extra. This returns the scalar's gradient, shaped like `at`, and the extra."""
    with _taking_gradient(True), tf.GradientTape() as tape:
        tape.watch(at)
        value, extra = function(at)
    return tf.nest.map_structure(tf.convert_to_tensor, tape.gradient(value, at, unconnected_gradients="zero")), extra


def with_own_gradient(function: Callable[..., Any], *arguments: Tensor) -> Any:
    """Call a function that returns its outputs and its gradient, a function of the gradient of each output."""
    with _taking_gradient(False):
        return tf.custom_gradient(function)(*arguments)


def branch(condition: Tensor, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
    """Only to skip work: in a pack, a run may get `if_true` because a packmate's condition holds."""
    return tf.cond(condition, if_true, if_false)


def loop(body: Callable[[Tensor, Any], Any], carry: Any, length: int | Tensor) -> Any:
    """`carry = body(index, carry)` for each index below `length`."""

    def advance(index: Tensor, carry: Any) -> tuple[Tensor, Any]:
        return index + 1, tf.nest.map_structure(_shaped_like, body(index, carry), carry)

    # With any other condition XLA does not know the number of trips.
    return tf.while_loop(lambda *_: True, advance, (0, carry), maximum_iterations=length, parallel_iterations=1)[1]


def scan(
    step: Step, carry: Any, inputs: Any, output_dtypes: Sequence[str] = ("float32",), reverse: bool = False
) -> tuple[Any, tuple[Tensor, ...]]:
    """Run `carry, outputs = step(carry, inputs[t])` over the first axis, and stack the outputs.

    `carry` and `inputs` are tensors or nested tuples of them. `outputs` is a flat tuple with `output_dtypes`.
    `keras.ops.scan` is no substitute, because it does not compile under a gradient.
    """
    needs_gradient = _under_gradient.get() and not tf.executing_eagerly()
    return (_scan_with_gradient if needs_gradient else _bare_scan)(step, carry, inputs, output_dtypes, reverse)


def _bare_scan(step: Step, carry: Any, inputs: Any, output_dtypes: Sequence[str], reverse: bool) -> Any:
    """`scan`, for a loop whose gradient is not taken, or is left to TensorFlow."""
    sequences = tf.nest.flatten(inputs)
    length = sequences[0].shape[0]
    if length == 1:
        carry, outputs = step(carry, tf.nest.map_structure(lambda x: tf.squeeze(x, 0), inputs))
        return carry, tuple(tf.expand_dims(output, 0) for output in outputs)

    readers = [tf.TensorArray(x.dtype, length, element_shape=x.shape[1:]).unstack(x) for x in sequences]
    shapes = [tf.TensorShape(None)] * len(output_dtypes)
    if not tf.executing_eagerly():
        # Unless its outputs' shapes are known beforehand, a loop's body is translated for XLA twice at each depth.
        step = _traced(step, carry, _spec_of_a_row(inputs))
        shapes = [output.shape for output in step.structured_outputs[1]]

    def body(index: Tensor, both: tuple[Any, list[Stack]]) -> tuple[Any, ...]:
        (carry, stacks), t = both, length - 1 - index if reverse else index
        carry, outputs = step(carry, tf.nest.pack_sequence_as(inputs, [reader.read(t) for reader in readers]))
        return carry, [_written(stack, t, output) for stack, output in zip(stacks, outputs, strict=True)]

    empty = [_empty_stack(length, *kind) for kind in zip(shapes, output_dtypes, strict=True)]
    carry, stacks = loop(body, (carry, empty), length)
    return carry, tuple(stack.stack() if isinstance(stack, tf.TensorArray) else stack for stack in stacks)


def _empty_stack(length: int, shape: tf.TensorShape, dtype: str) -> Stack:
    """The code generator that we choose for a CPU copies a whole `TensorArray` at each write, but scatters in place."""
    if shape.num_elements() and not tf.config.list_physical_devices("GPU"):  # a scatter needs a known size above 0
        return tf.zeros((length, *shape), dtype)
    return tf.TensorArray(dtype, length, element_shape=shape)


def _written(stack: Stack, t: Tensor, row: Tensor) -> Stack:
    if isinstance(stack, tf.TensorArray):
        return stack.write(t, row)
    return tf.tensor_scatter_nd_update(stack, tf.reshape(t, (1, 1)), tf.expand_dims(row, 0))


def _scan_with_gradient(step: Step, carry: Any, inputs: Any, output_dtypes: Sequence[str], reverse: bool) -> Any:
    """TensorFlow's own backward loop has no known trip count. This one is a scan that redoes each step to go back."""
    row = _spec_of_a_row(inputs)
    one_step = _traced(step, carry, row)
    weights = _floats(one_step.captured_inputs)  # whatever the step reads from outside

    def step_forward(before: Any, x: Any) -> Any:
        after, outputs = step(before, x)
        return after, (*outputs, *tf.nest.flatten(before))

    def pull_back(before: Any, x: Any, d_results: list[Tensor]) -> Any:
        sources = _floats(before), _floats(x), weights
        with tf.GradientTape() as tape:
            tape.watch(sources)
            results = _floats(step(before, x))  # through `one_step`, XLA would compile again at every call
        found = tape.gradient(results, sources, d_results, unconnected_gradients="zero")
        return tf.nest.map_structure(tf.convert_to_tensor, found)

    # Traced now, because the step's layers will have other weights by the time of the backward pass.
    pulled_back = _traced(pull_back, carry, row, [tf.TensorSpec(x.shape, x.dtype) for x in _floats(one_step.outputs)])

    def step_back(later: Any, now: Any) -> Any:
        (d_after, d_weights), (before, x, d_outputs) = later, now
        d_before, d_x, more = pulled_back(before, x, [*d_after, *d_outputs])
        return (d_before, tf.nest.map_structure(tf.add, d_weights, more)), d_x

    @tf.custom_gradient
    def scanned(*arguments: Any) -> Any:
        dtypes = [*output_dtypes, *(x.dtype for x in tf.nest.flatten(carry))]
        last, stacked = _bare_scan(step_forward, carry, inputs, dtypes, reverse)
        outputs, carries = stacked[: len(output_dtypes)], tf.nest.pack_sequence_as(carry, stacked[len(output_dtypes) :])

        def backward(*upstream: Tensor) -> list[Tensor | None]:
            pairs = zip(upstream, tf.nest.flatten((last, outputs)), strict=True)
            given = [tf.zeros_like(x) if d is None else tf.convert_to_tensor(d) for d, x in pairs if _floats(x)]
            d_last, d_outputs = given[: len(_floats(last))], given[len(_floats(last)) :]
            start, dtypes = (d_last, list(map(tf.zeros_like, weights))), [x.dtype for x in _floats(inputs)]
            ends, d_inputs = _bare_scan(step_back, start, (carries, inputs, d_outputs), dtypes, not reverse)
            found = iter(tf.nest.flatten((ends, d_inputs)))
            return [next(found) if _floats(x) else None for x in arguments]

        return (last, outputs), backward

    return scanned(*tf.nest.flatten((carry, weights, inputs)))


def _traced(function: Callable[..., Any], *arguments: Any) -> Any:
    return tf.function(function, autograph=False).get_concrete_function(*arguments)


def _floats(tensors: Any) -> list[Tensor]:
    return [x for x in tf.nest.flatten(tensors) if x.dtype.is_floating]


def _spec_of_a_row(stacked: Any) -> Any:
    return tf.nest.map_structure(lambda x: tf.TensorSpec(x.shape[1:], x.dtype), stacked)


def _shaped_like(new: Any, old: Any) -> Any:
    if isinstance(new, tf.Tensor):
        new.set_shape(old.shape)
    return new


def map_runs(function: Callable[..., Any]) -> Callable[..., Any]:
    """The runs take turns, because TensorFlow cannot vectorise a loop under a gradient."""

    def mapped(*stacked: Any) -> Any:
        traced = _traced(function, *_spec_of_a_row(stacked))
        results = traced.structured_outputs
        dtypes = [result.dtype for result in tf.nest.flatten(results)]
        _, outputs = scan(lambda _, run: ((), tf.nest.flatten(traced(*run))), (), stacked, dtypes)
        return tf.nest.pack_sequence_as(results, outputs)

    return mapped
