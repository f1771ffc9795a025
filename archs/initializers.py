"""Initial weights in NumPy, so that a seed gives the same network on every backend and device.

The first three draw what Keras's own do on TensorFlow, on which the seeds of stored sweeps were first run.
"""

import math

import keras
import numpy as np
from keras import ops

from archs.backend import Tensor
from archs.options import Initializer

Shape = tuple[int, ...]


class GlorotUniform(keras.initializers.GlorotUniform):
    def __call__(self, shape: Shape, dtype: str | None = None) -> Tensor:
        *window, inputs, outputs = shape if len(shape) > 1 else (math.prod(shape),) * 2
        limit = np.float32(math.sqrt(6 / max(math.prod(window) * (inputs + outputs), 2)))
        return ops.convert_to_tensor(_uniform(self.seed, math.prod(shape)).reshape(shape) * (2 * limit) - limit, dtype)


class RandomNormal(keras.initializers.RandomNormal):
    def __call__(self, shape: Shape, dtype: str | None = None) -> Tensor:
        return ops.convert_to_tensor(self.mean + self.stddev * _normal(self.seed, shape), dtype)


class Orthogonal(keras.initializers.Orthogonal):
    """The Q of a Gaussian matrix (Saxe et al., 2014)."""

    def __call__(self, shape: Shape, dtype: str | None = None) -> Tensor:
        rows, columns = math.prod(shape[:-1]), shape[-1]
        q, r = np.linalg.qr(_normal(self.seed, (max(rows, columns), min(rows, columns))))
        q *= np.sign(np.diag(r))
        return ops.convert_to_tensor(self.gain * (q.T if rows < columns else q).reshape(shape), dtype)


class ColumnNormal(keras.initializers.Initializer):
    """Gaussian columns scaled to one length: RLlib's `normc`."""

    def __init__(self, length: float) -> None:
        self.length = length

    def __call__(self, shape: Shape, dtype: str | None = None) -> Tensor:
        columns = np.random.standard_normal(shape)
        return ops.convert_to_tensor(self.length * columns / np.linalg.norm(columns, axis=0), dtype)


BY_NAME: dict[str, type[keras.initializers.Initializer]] = {
    "glorot_uniform": GlorotUniform,
    "random_normal": RandomNormal,
    "orthogonal": Orthogonal,
}


def scaled_draw(initializer: Initializer, scale: float, shape: Shape) -> Tensor:
    """For `model.initializers`. `uniform` lies within plus and minus `scale`."""
    if initializer == "uniform":
        return np.random.uniform(-scale, scale, shape)
    if initializer == "lecun_normal":
        return np.random.normal(0, scale / math.sqrt(math.prod(shape[:-1])), shape)
    return scale * BY_NAME[initializer]()(shape)


def _normal(seed: int, shape: Shape) -> np.ndarray:
    """By Box and Muller's transform."""
    count = math.prod(shape)
    for_radius, for_angle = _uniform(seed, count + count % 2).reshape(-1, 2).T
    radius, angle = np.sqrt(-2 * np.log(np.maximum(for_radius, 1e-7))), math.tau * for_angle
    return np.column_stack([radius * np.sin(angle), radius * np.cos(angle)]).ravel()[:count].reshape(shape)


def _uniform(seed: int, count: int) -> np.ndarray:
    """On [0, 1). One block under a fixed key scrambles the seed into the key and the counter's high words."""
    scrambled = _philox(np.array([[seed], [0], [0], [0]], np.uint64), (0x3EC8F720, 0x02461E29))[:, 0].tolist()
    counters = np.zeros((4, -(-count // 4)), np.uint64)
    counters[0], counters[2:] = np.arange(counters.shape[1]), np.c_[scrambled[2:]]
    words = _philox(counters, scrambled[:2]).T.ravel()[:count]
    return (words % 2**23).astype(np.float32) / 2**23


def _philox(counters: np.ndarray, key: tuple[int, int]) -> np.ndarray:
    """Philox-4x32-10 (Salmon et al., 2011), from `[4, N]` 32-bit words to as many random ones."""
    (a, b, c, d), low = counters, 2**32 - 1
    for index in range(10):
        first, second = 0xD2511F53 * a, 0xCD9E8D57 * c
        key_0, key_1 = (key[0] + index * 0x9E3779B9) & low, (key[1] + index * 0xBB67AE85) & low
        a, b, c, d = (second >> 32) ^ b ^ key_0, second & low, (first >> 32) ^ d ^ key_1, first & low
    return np.stack([a, b, c, d])
