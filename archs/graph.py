"""Calling a traced function at little cost."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf


class GraphFunction:
    """A function of nested tensors or arrays, traced at its first call. Later calls must have the same shapes.

    `tf.function` spends about a millisecond a call on matching its arguments to a trace, which this skips.
    """

    def __init__(self, function: Callable[..., Any], compiled: bool = False) -> None:
        self._function = tf.function(function, jit_compile=compiled, autograph=False)
        self._traced: Any = None

    def __call__(self, *arguments: Any) -> Any:
        tensors = [tf.convert_to_tensor(argument) for argument in tf.nest.flatten(arguments)]
        shapes = [(tuple(tensor.shape), tensor.dtype) for tensor in tensors]
        if self._traced is None:
            self._traced = self._function.get_concrete_function(*tf.nest.pack_sequence_as(arguments, tensors))
            self._shapes = shapes
        if shapes != self._shapes:
            raise ValueError(f"This function was traced for {self._shapes}, not {shapes}.")
        return self._traced._call_flat(tensors, self._traced.captured_inputs)
