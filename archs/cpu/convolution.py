"""A convolution as one matrix product over patches. XLA's own, and above all its gradient, is far slower on a CPU."""

from typing import Any

from keras import ops

from archs.backend import Tensor
from archs.cpu.kernels import barrier
from archs.vision import ImageEncoder


class PatchEncoder(ImageEncoder):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        activation = self.activation
        self.activation = lambda x: barrier(activation(x))  # merged with the next reshape, it is not vectorised

    def convolve(self, x: Tensor, kernel: Tensor, stride: int) -> Tensor:
        height, width, _, outputs = kernel.shape
        return self.matmul(patches(x, height, width, stride), ops.reshape(kernel, (-1, outputs)))


def patches(x: Tensor, height: int, width: int, stride: int) -> Tensor:
    """`[N, H, W, C]` to `[N, H / stride, W / stride, height * width * C]`, with "same" padding."""
    padding, counts = [(0, 0)], []
    for side, extent in zip(x.shape[1:3], (height, width), strict=True):
        count = -(-side // stride)
        before = max((count - 1) * stride + extent - side, 0) // 2
        strides = max(count + (extent - 1) // stride, -(-(side + before) // stride))
        padding.append((before, strides * stride - side - before))
        counts.append(count)
    x = ops.pad(x, [*padding, (0, 0)])
    # Grouping pixels by stride makes every window a few plain slices.
    rows, columns, channels = x.shape[1] // stride, x.shape[2] // stride, x.shape[3]
    x = ops.reshape(x, (-1, rows, stride, columns, stride * channels))
    slices = [
        x[:, row // stride :, row % stride, column // stride :][
            :, : counts[0], : counts[1], : (width - column) * channels
        ]
        for row in range(height)
        for column in range(0, width, stride)
    ]
    return ops.concatenate(slices, axis=-1)
