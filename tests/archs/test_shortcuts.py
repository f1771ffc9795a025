"""The table of symbols and hoisting must save work and change no result."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

from archs.hoisting import Hoisted
from archs.interface import Interface
from archs.network import Inputs, Network
from archs.registry import CORE_NAMES
from archs.spec import NetworkSpec

COPIES = 48


def network(core, observation, action=None, options=None, **model):
    keras.utils.set_random_seed(0)
    interface = Interface.of(observation, action or spaces.Discrete(2))
    return Network(NetworkSpec(interface=interface, core=core, core_options=options or {}, model=model))


def outputs_and_gradients(net, length):
    random = np.random.default_rng(0)
    symbols = random.integers((2, 3), size=(length, COPIES, 2)).astype("float32")
    actions = random.integers(2, size=(length, COPIES, 1)).astype("float32")
    inputs = Inputs((symbols,), actions, actions[..., 0], random.random((length, COPIES)) < 0.3)
    inputs = tf.nest.map_structure(tf.constant, inputs)
    _, state = net.unroll(inputs, net.initial_state(COPIES))
    with tf.GradientTape() as tape:
        outputs, _ = net.unroll(inputs, net.refresh(state))
        loss = tf.reduce_mean(tf.sin(outputs.value) + outputs.logits[..., 0])
    gradients = tape.gradient(loss, [weight.value for weight in net.trainable_weights], unconnected_gradients="zero")
    return [*outputs, *map(tf.convert_to_tensor, gradients)]


@pytest.mark.parametrize("length", [1, 4])
@pytest.mark.parametrize("core", CORE_NAMES)
def test_a_table_of_symbols_changes_no_output_or_gradient(core, length):
    net = network(core, spaces.MultiDiscrete([2, 3]), prev_actions=1)
    assert net.towers[0].symbols.shape == (2 * 3 * 3, 2 + 3 + 2)
    assert_the_table_changes_nothing(net, length)


@pytest.mark.parametrize(
    ("length", "options"),
    [
        pytest.param(64, {"memory_length": 5}, id="two blocks"),
        pytest.param(3, {"memory_length": 40}, id="a cache that is longer than the sequence"),
        pytest.param(3, {"memory_length": 140}, id="no cache"),
        pytest.param(1, {"memory_length": 140}, id="no cache, one step"),
        pytest.param(40, {"memory_length": 70, "num_heads": 1}, id="no cache, keys made afresh"),
        pytest.param(4, {"num_heads": 16}, id="more symbols than a head is wide"),
    ],
)
def test_attention_by_symbol_changes_no_output_or_gradient(length, options):
    assert_the_table_changes_nothing(network("gtrxl", spaces.MultiDiscrete([2, 3]), options=options), length)


def assert_the_table_changes_nothing(net, length):
    looked_up = outputs_and_gradients(net, length)
    net.towers[0].symbols = None
    for found, expected in zip(looked_up, outputs_and_gradients(net, length), strict=True):
        np.testing.assert_allclose(found, expected, atol=2e-5)


@pytest.mark.parametrize(
    ("observation", "action", "model"),
    [
        (spaces.Discrete(33), None, {}),
        (spaces.Discrete(10**5), None, {"fcnet_hiddens": [4]}),
        (spaces.Discrete(2), None, {"prev_rewards": 1}),
        (spaces.Discrete(2), None, {"prev_actions": 3}),
        (spaces.Discrete(2), spaces.Box(0, 1, (1,)), {"prev_actions": 1}),
        (spaces.Tuple([spaces.Discrete(2), spaces.Box(0, 1, (1,))]), None, {}),
    ],
)
def test_there_is_no_table_for_many_or_continuous_inputs(observation, action, model):
    assert network("none", observation, action, **model).towers[0].symbols is None


def test_hoisting_moves_only_what_the_weights_decide():
    def function(weights, x):
        kernel = tf.tanh(weights["kernel"])
        noise = tf.random.uniform(()) * tf.reduce_sum(kernel)
        return tf.gather(x @ kernel, tf.argmax(weights["order"]), axis=1), noise, 2 * kernel

    weights, x = {"kernel": tf.constant([[1.0, 2], [3, -4]]), "order": tf.constant([0.0, 1])}, tf.constant([[1.0, 2]])
    hoisted = Hoisted(function, weights, x)
    before, each_step = ({op.type for op in part} for part in hoisted.operations())
    assert {"Tanh", "Sum"} <= before - each_step and {"MatMul", "ArgMax", "RandomUniform"} <= each_step - before
    prepared = hoisted.prepare(weights)
    (column, noise, doubled), (_, other_noise, _) = (hoisted.step(prepared, x) for _ in range(2))
    np.testing.assert_allclose(column, [np.tanh(2) + 2 * np.tanh(-4)], rtol=1e-5)
    np.testing.assert_allclose(doubled, 2 * np.tanh([[1, 2], [3, -4]]), rtol=1e-5)
    assert noise != other_noise


def test_hoisting_takes_split_weights_constants_and_branches():
    table = tf.range(1000.0)

    def function(weights, x):
        scale, shift, _ = tf.split(weights, 3)
        y = tf.cond(x[0] > 0, lambda: x * scale, lambda: x - scale)
        return y + 2 * shift + table[7]

    weights = tf.constant([3.0, 5, 100])
    hoisted = Hoisted(function, weights, tf.ones(1))
    step = tf.function(hoisted.step, jit_compile=True)
    assert [float(step(hoisted.prepare(weights), tf.constant([x]))[0]) for x in (2.0, -2.0)] == [23, 12]
