"""Convolutions in front of any core."""

from math import prod

import keras
from keras import ops

from archs.backend import Tensor
from archs.encoder import build_encoder
from archs.filters import filters_for
from archs.interface import ObservationField
from archs.layers import Module, reshape
from archs.options import ModelOptions


class ImageEncoder(Module):
    """`[T, B, *image]`, of bytes or floats, to `[T, B, output_size]`. With `conv_filters: []` it only flattens.

    The user's own encoder takes the place of the convolutions.
    """

    def __init__(self, field: ObservationField, model: ModelOptions) -> None:
        super().__init__()
        assert field.height_axis is not None
        self.shape, self.height_axis = field.shape, field.height_axis
        height, width = self.shape[self.height_axis :][:2]
        channels = prod(self.shape) // (height * width)
        self.channels_last = (height, width, channels)
        self.activation = keras.activations.get(
            model.conv_activation or ("elu" if model.conv_filters == "a3c" else "relu")
        )
        self.image_max = model.image_max or field.image_max
        self.strides, self.kernels, self.biases = [], [], []
        self.own = build_encoder(model.encoder, self.channels_last) if model.encoder else None
        for outputs, kernel, stride in filters_for(model, height, width) if self.own is None else ():
            sides = (kernel, kernel) if isinstance(kernel, int) else kernel
            self.kernels.append(self.add_weight((*sides, channels, outputs), "glorot_uniform", name="kernel"))
            self.biases.append(self.add_weight((outputs,), "zeros", name="bias"))
            self.strides.append(stride)
            height, width, channels = -(-height // stride), -(-width // stride), outputs
        self.output_size = height * width * channels if self.own is None else self.own.output_size
        self.built = True

    def apply(self, images: Tensor) -> Tensor:
        x = ops.cast(ops.reshape(images, (-1, *self.shape)), "float32") / self.image_max
        if self.height_axis:
            sides = (1 + self.height_axis, 2 + self.height_axis)
            x = ops.transpose(x, (0, *sides, *(axis for axis in range(1, len(x.shape)) if axis not in sides)))
        x = reshape(x, (x.shape[0], *self.channels_last))
        for kernel, bias, stride in zip(self.kernels, self.biases, self.strides, strict=True):
            x = self.activation(self.convolve(x, kernel, stride) + bias)
        return reshape(x if self.own is None else self.own(x), (*images.shape[:2], self.output_size))

    def convolve(self, x: Tensor, kernel: Tensor, stride: int) -> Tensor:
        x, kernel = ops.cast(x, self.product_dtype), ops.cast(kernel, self.product_dtype)
        return ops.cast(ops.conv(x, kernel, stride, "same", "channels_last"), "float32")
