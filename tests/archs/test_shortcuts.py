"""Each CPU shortcut against the plain piece that it stands for."""

import keras
import numpy as np
import pytest
from gymnasium import spaces
from keras import ops

from archs import backend, cpu
from archs.cpu.shortcuts import SHORTCUTS
from archs.cpu.symbols import possible_inputs
from archs.interface import Interface
from archs.network import Inputs, Network
from archs.registry import CORE_NAMES
from archs.spec import NetworkSpec
from archs.weights import Weights, using, weights_of

EVERY = frozenset(SHORTCUTS)
SYMBOLS, VECTOR, IMAGE = spaces.Discrete(3), spaces.Box(-1, 1, (3,)), spaces.Box(0, 255, (9, 7, 3), np.uint8)


def spec_of(core, observation, options=None, action=None, **model):
    interface = Interface.of(observation, action or spaces.Discrete(2))
    return NetworkSpec(interface=interface, core=core, core_options=options or {}, model=model)


def built(spec, shortcuts):
    keras.utils.set_random_seed(0)
    return cpu.build_network(spec, frozenset(shortcuts))


def random_inputs(spec, observation, shape, random):
    observation.seed(int(random.integers(99)))
    packed = spec.interface.pack([observation.sample() for _ in range(np.prod(shape))])
    actions = random.integers(2, size=(*shape, 1)).astype("float32")
    parts = tuple(part.reshape(*shape, *part.shape[1:]) for part in packed)
    return keras.tree.map_structure(
        backend.as_tensor, Inputs(parts, actions, actions[..., 0], random.random(shape) < 0.1)
    )


def assert_agrees_with_plain(shortcuts, spec, observation, length=8, copies=16):
    """In outputs, next state and gradient, from a memory that is in use, and with no weight left at zero."""
    plain, fast, random = built(spec, ()), built(spec, shortcuts), np.random.default_rng(0)
    np.testing.assert_array_equal(weights_of(fast).trainable, weights_of(plain).trainable)
    trainable, frozen = weights_of(plain)
    trainable = backend.as_tensor(trainable + random.normal(0, 0.05, trainable.shape).astype("float32"))
    earlier, inputs = (random_inputs(spec, observation, (steps, copies), random) for steps in (6, length))
    with using(plain, Weights(trainable, frozen)):
        _, state = plain.unroll(earlier, plain.initial_state(copies))

    def gradient_and_results(network):
        def loss(trainable):
            with using(network, Weights(trainable, frozen)):
                outputs, next_state = network.unroll(inputs, state)
            return ops.mean(ops.sin(outputs.value) + outputs.logits[..., 0]), (outputs, next_state)

        return lambda trainable: keras.tree.flatten(backend.gradient(loss, trainable))

    found, expected = backend.jit(gradient_and_results(fast))(trainable), gradient_and_results(plain)(trainable)
    assert np.abs(expected[0]).max() > 0.01
    np.testing.assert_allclose(found[0], expected[0], rtol=1e-3, atol=1e-5)
    for ours, theirs in zip(found[1:], expected[1:], strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


def classes_in(network):
    tower = network.towers[0]
    return {type(part) for part in (network, tower, tower.core, *tower.vision)}


@pytest.mark.parametrize(
    ("shortcut", "core", "observation", "options"),
    [
        ("lstm_gradient", "lstm", VECTOR, {"size": 16, "layers": 2}),
        ("gru_gradient", "gru", VECTOR, {"size": 16, "layers": 2}),
        ("banded_attention", "trxl", VECTOR, {"size": 16, "layers": 2, "memory_length": 4}),
        ("banded_attention", "trxl_i", VECTOR, {"size": 16, "head_dim": 5, "num_heads": 3}),
        ("patch_convolution", "none", IMAGE, {}),
    ],
)
def test_a_shortcut_alone(shortcut, core, observation, options):
    spec = spec_of(core, observation, options)
    assert classes_in(built(spec, [shortcut])) & set(SHORTCUTS[shortcut].values())
    assert_agrees_with_plain([shortcut], spec, observation, copies=32)


@pytest.mark.parametrize("core", ["lstm", "gru", "trxl"])
def test_the_table_of_symbols_with_a_previous_action(core):
    observation = spaces.MultiDiscrete([2, 3])
    spec = spec_of(core, observation, {"size": 16}, prev_actions=1)
    assert built(spec, EVERY).towers[0].symbols.shape == (2 * 3 * 3, 2 + 3 + 2)
    assert_agrees_with_plain(EVERY, spec, observation)


@pytest.mark.parametrize(
    ("observation", "length", "options"),
    [
        pytest.param(SYMBOLS, 64, {"memory_length": 5}, id="scores by symbol, in two blocks"),
        pytest.param(VECTOR, 64, {"memory_length": 5, "gate": "highway"}, id="two blocks"),
        pytest.param(SYMBOLS, 3, {"memory_length": 40}, id="a memory too long to project"),
        pytest.param(SYMBOLS, 1, {"memory_length": 4, "gate": "sigtanh"}, id="one step"),
    ],
)
def test_every_way_to_attend(observation, length, options):
    assert_agrees_with_plain(EVERY, spec_of("gtrxl", observation, {"size": 16} | options), observation, length, 8)


def test_every_other_core_has_only_its_plain_definition():
    with_a_shortcut = {
        name for name in CORE_NAMES if "cpu" in type(built(spec_of(name, VECTOR), EVERY).towers[0].core).__module__
    }
    assert with_a_shortcut == {"lstm", "gru", "trxl", "trxl_i", "gtrxl"}


def test_jax_keeps_the_lstms_gradient_on_a_gpu(monkeypatch):
    monkeypatch.setattr(cpu.backend, "NAME", "jax")
    assert cpu.shortcuts_for(is_gpu=True, plain=False) == {"lstm_gradient"}
    assert not cpu.shortcuts_for(is_gpu=True, plain=True)


@pytest.mark.parametrize(("is_gpu", "plain"), [(True, False), (False, True)])
def test_tensorflow_on_a_gpu_and_a_plain_run_get_no_shortcut(is_gpu, plain):
    spec = spec_of("gtrxl", IMAGE)
    assert classes_in(built(spec, cpu.shortcuts_for(is_gpu, plain))) == classes_in(Network(spec))
    assert cpu.sequences_at_once(Network(spec), 640, cpu.shortcuts_for(is_gpu, plain)) == 640


@pytest.mark.parametrize(
    ("observation", "action", "model"),
    [
        (spaces.Discrete(33), None, {}),
        (spaces.Discrete(10**5), None, {}),
        (spaces.Discrete(2), None, {"prev_rewards": 1}),
        (spaces.Discrete(2), None, {"prev_actions": 3}),
        (spaces.Discrete(2), spaces.Box(0, 1, (1,)), {"prev_actions": 1}),
        (spaces.Tuple([spaces.Discrete(2), spaces.Box(0, 1, (1,))]), None, {}),
    ],
)
def test_there_is_no_table_for_many_or_continuous_inputs(observation, action, model):
    assert possible_inputs(spec_of("lstm", observation, action=action, **model), most=32) is None
