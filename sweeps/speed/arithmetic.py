"""How much of a network's arithmetic is useful, and how much a device can do."""

import time

import numpy as np
from keras import ops

from archs import backend, cpu
from archs.spec import NetworkSpec
from sweeps.engines import flops
from sweeps.spec import TrainConfig


def flops_per_step(spec: NetworkSpec, train: TrainConfig) -> float:
    """Useful work only, so it is counted with every shortcut."""
    return flops.flops_per_step(spec, train, cpu.shortcuts_for(is_gpu=False, plain=False))


def matmul_rate(size: int, precision: str) -> float:
    """The best FLOP/s of a second of compiled products of square matrices, on the current device."""
    matrix = ops.cast(np.random.default_rng(0).standard_normal((size, size), np.float32), precision)
    product = backend.jit(ops.matmul)
    seconds: list[float] = []
    while len(seconds) < 8 or sum(seconds[1:]) < 1:  # the first compiles
        started = time.perf_counter()
        backend.wait_for(product(matrix, matrix))
        seconds.append(time.perf_counter() - started)
    return 2 * size**3 / min(seconds)
