"""What the recurrent layers with a hand-written gradient share.

An automatic gradient adds to the recurrent kernel's gradient at every step of the loop. By hand, the loop only passes
the error back, and the kernel's gradient is one large product after it.
"""

from collections.abc import Callable
from typing import Any

from keras import ops

from archs import backend
from archs.backend import Step, Tensor, scan
from archs.cpu.kernels import stored, transposed_product
from archs.layers import Module


def with_own_gradient(function: Callable[..., Any], *arguments: Tensor) -> Any:
    """`backend.with_own_gradient`, for arguments that may be weights."""
    # A custom gradient refuses variables, so the product reads each weight into a tensor first.
    return backend.with_own_gradient(function, *(argument * 1.0 for argument in arguments))


def scan_stored(step: Step, carry: Any, inputs: Any, outputs: int, reverse: bool = False) -> Any:
    """`scan`, with each step's inputs and outputs stored. XLA does not vectorise a kernel that indexes by time."""

    def stored_step(carry: Any, inputs: Any) -> Any:
        carry, outs = step(carry, stored(inputs))
        return carry, stored(outs)

    return scan(stored_step, carry, inputs, ["float32"] * outputs, reverse)


def kernel_gradient(layer: Module, inputs: Tensor, d_outputs: Tensor) -> Tensor:
    """The gradient of the kernel in `layer.matmul(inputs, kernel)`, summed over all steps."""
    inputs, d_outputs = (ops.cast(ops.reshape(x, (-1, x.shape[-1])), layer.product_dtype) for x in (inputs, d_outputs))
    return ops.cast(transposed_product(inputs, d_outputs), "float32")
