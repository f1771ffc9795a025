"""Cores that are hard to export, each in another way."""

from keras import ops

import archs


class Plain(archs.Core):
    def build(self, input_shape):
        self.output_size = 4
        self.w = self.add_weight((input_shape[-1], 4), "glorot_uniform", name="w")

    def initial_state(self, batch_size):
        return (ops.ones((batch_size, 4)),)

    def unroll(self, x, first, state):
        def step(h, inputs):
            h = self.step(ops.where(inputs[1][:, None], 1.0, h), inputs[0])
            return h, (h,)

        h, (y,) = archs.scan(step, state[0], (ops.matmul(x, self.w), first))
        return y, (h,)


class Awkward(Plain):
    """It starts from ones, needs the size of its batch, discards NaN, and uses what the converter lacks."""

    def step(self, h, u):
        slot = ops.one_hot(ops.argmax(u, axis=-1), 4) * ops.ones((int(u.shape[0]), 1))
        return 0.8 * h + 0.1 * (slot + ops.gelu(u) + ops.where(u > 0, ops.sqrt(u), ops.expm1(u)) + ops.log1p(u * u))


class Unconvertible(Plain):
    def step(self, h, u):
        return h + ops.erfinv(0.5 * ops.tanh(u))


class Inconsistent(Plain):
    """It stands for a faulty conversion: only the export leaves the size of the batch open."""

    def step(self, h, u):
        return h + u + (0.001 if u.shape[0] is None else 0)
