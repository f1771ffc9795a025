"""How much arithmetic a network needs, and how much a device can do."""

import math
import time

import keras
import tensorflow as tf
from keras import ops

from archs import backend, cpu
from archs.network import Inputs, Network
from archs.spec import NetworkSpec
from sweeps.spec import TrainConfig


def flops_per_step(spec: NetworkSpec, train: TrainConfig) -> float:
    """The products that one environment step costs: one forward pass to act, and three passes' worth per epoch.

    This is useful work only, so it is counted on the acting step with every shortcut. A product of the weights alone,
    such as a table of symbols, does not grow with the batch, and is shared by a rollout or a minibatch.
    """
    network = cpu.build_network(spec, frozenset(cpu.SHORTCUTS))
    steps, passes = train.batch_steps // train.num_minibatches, 3 * train.num_epochs
    once, twice = (_multiplications_to_act(network, copies) for copies in (steps, 2 * steps))
    each_step, shared = (twice - once) / steps, 2 * once - twice
    return 2 * (each_step * (1 + passes) + shared * (1 + passes * train.num_minibatches) / train.batch_steps)


def _multiplications_to_act(network: Network, copies: int) -> int:
    interface = network.spec.interface

    def act() -> None:
        observation = tuple(ops.zeros((1, copies, *shape), dtype) for shape, dtype in interface.packed_specs)
        action, reward = ops.zeros((1, copies, interface.action_width)), ops.zeros((1, copies))
        network.unroll(Inputs(observation, action, reward, reward > 0), network.initial_state(copies))

    return sum(map(_multiplications, tf.function(act, autograph=False).get_concrete_function().graph.get_operations()))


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
    matrix = ops.cast(keras.random.normal((size, size), seed=0), precision)
    product = backend.jit(ops.matmul)
    seconds: list[float] = []
    while len(seconds) < 8 or sum(seconds[1:]) < 1:  # the first compiles
        started = time.perf_counter()
        product(matrix, matrix)
        backend.wait_for_devices()
        seconds.append(time.perf_counter() - started)
    return 2 * size**3 / min(seconds)
