"""Is the linear recurrence of mingru, lru and ffm faster as a loop, or as a parallel scan?

Times the outputs and gradient of a real recurrence on a minibatch of 512 steps, 64 wide.
"""

import timeit
from functools import partial
from typing import Any

import tensorflow as tf

from archs.recurrent import in_a_loop, in_parallel
from sweeps.engines.fused.devices import default_device


def gradient(recurrence: Any, decay: Any, drive: Any) -> Any:
    with tf.GradientTape() as tape:
        tape.watch([decay, drive])
        loss = tf.reduce_sum(recurrence((decay,), (drive,), (tf.zeros_like(drive[0]),))[0] ** 2)
    return tape.gradient(loss, [decay, drive])


def seconds(recurrence: Any, x: Any) -> float:
    compiled = tf.function(partial(gradient, recurrence), jit_compile=True, autograph=False)
    return min(timeit.repeat(lambda: compiled(x, x)[0].numpy(), number=20, repeat=10)) / 20


if __name__ == "__main__":
    for length in (32, 512):
        x = tf.random.stateless_uniform((length, 512 // length, 64), (0, 0))
        looped, scanned = seconds(in_a_loop, x), seconds(in_parallel, x)
        print(f"{default_device()}, T={length}: loop {looped * 1e6:.0f} us, parallel {scanned * 1e6:.0f} us")
