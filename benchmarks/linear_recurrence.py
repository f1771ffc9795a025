"""Is the linear recurrence of mingru, lru and ffm faster as a loop, or as a parallel scan?

Times the outputs and gradient of a real recurrence on a minibatch of 512 steps, 64 wide.
"""

import timeit
from functools import partial
from typing import Any

import sweeps.engines.fused  # noqa: F401 (for a run's threads and compiler flags)

# isort: split
import keras
from keras import ops

from archs import backend
from archs.cores.recurrence import in_a_loop, in_parallel


def seconds(recurrence: Any, x: Any) -> float:
    def loss(inputs: Any) -> tuple[Any, None]:
        decay, drive = inputs
        return ops.sum(recurrence((decay,), (drive,), (ops.zeros_like(drive[0]),))[0] ** 2), None

    compiled = backend.jit(partial(backend.gradient, loss))
    return min(timeit.repeat(lambda: compiled((x, x + 0))[0][0].numpy(), number=20, repeat=10)) / 20


if __name__ == "__main__":
    for length in (32, 512):
        x = keras.random.uniform((length, 512 // length, 64), seed=0)
        looped, scanned = seconds(in_a_loop, x), seconds(in_parallel, x)
        print(f"{backend.default_device()}, T={length}: loop {looped * 1e6:.0f} us, parallel {scanned * 1e6:.0f} us")
