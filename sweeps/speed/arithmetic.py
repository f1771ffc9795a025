"""How much arithmetic a network needs, and how much a device can do."""

import math
import time

import tensorflow as tf

from archs.network import Network
from sweeps.engines.fused.rollout import Actor
from sweeps.spec import TrainConfig


def flops_per_step(network: Network, train: TrainConfig) -> float:
    """The products that one environment step costs: one forward pass to act, and three passes' worth per epoch.

    This is useful work only, counted on the acting step. Attention scores that training computes and then masks do not
    count, and a product of the weights alone, such as a table of symbols, is shared by a rollout or a minibatch.
    """
    steps, passes = train.batch_steps // train.num_minibatches, 3 * train.num_epochs
    shared, of_steps = (sum(map(_multiplications, part)) for part in Actor(network, steps).hoisted.operations())
    return 2 * (of_steps / steps * (1 + passes) + shared * (1 + passes * train.num_minibatches) / train.batch_steps)


def _multiplications(op: tf.Operation) -> int:
    if op.type == "Einsum":
        operands = op.get_attr("equation").decode().partition("->")[0].split(",")
        axes = (zip(letters, x.shape, strict=True) for letters, x in zip(operands, op.inputs, strict=True))
        return math.prod({letter: size for pairs in axes for letter, size in pairs}.values())
    if "MatMul" in op.type:
        return math.prod(op.outputs[0].shape) * op.inputs[0].shape[-1]
    if op.type == "Conv2D":
        return math.prod(op.outputs[0].shape) * math.prod(op.inputs[1].shape[:3])
    return 0


def matmul_rate(size: int, precision: str) -> float:
    """The best FLOP/s of a second of compiled products of square matrices, on the current device."""
    matrix = tf.cast(tf.random.stateless_normal((size, size), (0, 0)), precision)
    product = tf.function(tf.matmul, jit_compile=True)
    seconds: list[float] = []
    while len(seconds) < 8 or sum(seconds[1:]) < 1:  # the first compiles
        started = time.perf_counter()
        product(matrix, matrix)
        tf.test.experimental.sync_devices()
        seconds.append(time.perf_counter() - started)
    return 2 * size**3 / min(seconds)
