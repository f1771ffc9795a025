"""How much arithmetic a network needs, and how much a device can do."""

import math
import time
from typing import Any

import tensorflow as tf

from archs.network import Inputs, Network
from archs.weights import using, weights_of


def flops_per_step(network: Network, copies: int, epochs: int) -> float:
    """The products that one environment step costs: one forward pass to act, and three passes' worth per epoch.

    This is useful work only. Attention scores that training computes and then masks do not count.
    """
    interface = network.spec.interface
    observation = tuple(tf.zeros((1, copies, *shape), dtype) for shape, dtype in interface.packed_specs)
    action = tf.zeros((1, copies, interface.action_width))
    inputs = Inputs(observation, action, tf.zeros((1, copies)), tf.zeros((1, copies), tf.bool))

    def act() -> Any:
        with using(network, weights):
            return network.unroll(inputs, network.initial_state(copies))

    weights = weights_of(network)
    graph = tf.function(act, autograph=False).get_concrete_function().graph
    return 2 * sum(map(_multiplications, graph.get_operations())) / copies * (1 + 3 * epochs)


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
    """The best FLOP/s of a few compiled products of square matrices, on the current device."""
    matrix = tf.cast(tf.random.stateless_normal((size, size), (0, 0)), precision)
    product = tf.function(tf.matmul, jit_compile=True)
    seconds = []
    for _ in range(8):
        started = time.perf_counter()
        product(matrix, matrix)
        tf.test.experimental.sync_devices()
        seconds.append(time.perf_counter() - started)
    return 2 * size**3 / min(seconds)
