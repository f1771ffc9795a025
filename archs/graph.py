"""Calling a traced function at little cost."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context, execute

from archs.timeloop import Tensor

_NO_EFFECTS = {"_disable_acd": True}  # saves a search for side effects to order, a tenth of tracing


class GraphFunction:
    """A function of nested tensors or arrays, traced at its first call. Later calls must have the same shapes.

    `tf.function` spends about a millisecond a call on matching its arguments to a trace, and a third of a second on
    optimising each new graph. This skips both. No gradient flows through a call, and side effects may be dropped.
    """

    def __init__(
        self, function: Callable[..., Any], compiled: bool = False, first_call: Callable[[tf.Graph], Any] = nullcontext
    ) -> None:
        """`first_call` takes the traced graph, and gives a context for the call that compiles it."""
        self._first_call = first_call
        self._function = tf.function(
            function, jit_compile=compiled, autograph=False, experimental_attributes=_NO_EFFECTS
        )
        self._traced: Any = None

    def __call__(self, *arguments: Any) -> Any:
        tensors = [as_tensor(argument) for argument in tf.nest.flatten(arguments)]
        shapes = [(tensor._shape_tuple(), tensor.dtype) for tensor in tensors]
        around: Any = nullcontext()
        if self._traced is None:
            traced = self._function.get_concrete_function(*tf.nest.pack_sequence_as(arguments, tensors))
            self._traced, self._shapes, self._captured = traced, shapes, traced.captured_inputs
            around = self._first_call(traced.graph)
            self._name, self._output_count = traced.name, len(traced.outputs)
        if shapes != self._shapes:
            raise ValueError(f"This function was traced for {self._shapes}, not {shapes}.")
        with around:
            return tf.nest.pack_sequence_as(self._traced.structured_outputs, self.again(tensors))

    def again(self, tensors: list[Tensor]) -> list[Tensor]:
        """For a hot loop, after one ordinary call: flat arguments, unchecked, to flat results."""
        return execute.quick_execute(self._name, self._output_count, tensors + self._captured, None, context.context())


def as_tensor(value: Any) -> Tensor:
    """`tf.convert_to_tensor` at a third of its cost. The tensor may share an array's memory."""
    return value if isinstance(value, tf.Tensor) else tf.__internal__.EagerTensor(value, context.context().device_name)
