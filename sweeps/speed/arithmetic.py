"""How much arithmetic a network needs, and how much a device can do."""

import time
from functools import partial

import numpy as np
from keras import ops

from archs import backend, cpu
from archs.sizes import blank_pass
from archs.spec import NetworkSpec
from sweeps.spec import TrainConfig


def flops_per_step(spec: NetworkSpec, train: TrainConfig) -> float:
    """The products that one environment step costs: one forward pass to act, and three passes' worth per epoch.

    This is useful work only, so it is counted with every shortcut that the backend has. A product of the weights alone,
    such as a table of symbols, does not grow with the batch, and is shared by a rollout or a minibatch.
    """
    shortcuts = cpu.shortcuts_for(cpu.Target(backend.NAME, is_gpu=False), plain=False)
    network = cpu.build_network(spec, shortcuts)
    length = 1 if shortcuts else spec.max_seq_len  # plain attention on a single step projects its whole memory again
    steps, passes = train.batch_steps // train.num_minibatches, 3 * train.num_epochs
    once, twice = (
        backend.count_multiplications(partial(blank_pass, network, length, n * steps // length)) for n in (1, 2)
    )
    each_step, shared = (twice - once) / steps, 2 * once - twice
    return 2 * (each_step * (1 + passes) + shared * (1 + passes * train.num_minibatches) / train.batch_steps)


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
