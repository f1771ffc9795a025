import keras
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces
from scipy import signal, stats
from scipy.special import softmax

from archs.backend import seed_everything
from archs.cpu.convolution import patches
from archs.distributions import ActionDistribution
from archs.filters import derive_filters
from archs.interface import Interface
from archs.layers import named_variables
from archs.network import Inputs, Network
from archs.registry import CORE_NAMES
from archs.spec import NetworkSpec
from archs.weights import initial_weights, weights_of

VECTOR, CHOICE = spaces.Box(-1, 1, (2,)), spaces.Discrete(3)
T = 12


def network(observation=VECTOR, action=CHOICE, core="gru", mask=None, **model):
    keras.utils.set_random_seed(0)
    interface = Interface.of(observation, action, action_mask=mask)
    return Network(NetworkSpec(interface=interface, core=core, model=model, max_seq_len=4))


def sequence(starts=(0, 6)):
    random = np.random.default_rng(0)
    first = np.isin(np.arange(T), starts)[:, None]
    actions = random.integers(3, size=(T, 1, 1)).astype("float32")
    return Inputs((random.standard_normal((T, 1, 2), np.float32),), actions, random.random((T, 1), np.float32), first)


def values(net, inputs, stride=T):
    state, pieces = net.initial_state(1), []
    for t in range(0, T, stride):
        outputs, state = net.unroll(tf.nest.map_structure(lambda x, t=t: tf.constant(x[t : t + stride]), inputs), state)
        pieces.append(outputs.value)
    return np.concatenate(pieces)[:, 0]


def steps_changed_by(net, field, step):
    changed = sequence()
    array = changed.observation[0] if field == "observation" else getattr(changed, field)
    array[step] = (array[step] + 1) % 3
    return np.flatnonzero(values(net, changed) != values(net, sequence())).tolist()


@pytest.mark.parametrize(
    ("model", "reached"),
    [
        ({}, [2, 3, 4, 5]),
        ({"carry_state": False}, [2, 3]),
        ({"reset_state": False}, list(range(2, T))),
        ({"reset_state": False, "carry_state": False}, [2, 3]),
    ],
)
def test_how_far_an_observation_reaches(model, reached):
    assert steps_changed_by(network(**model), "observation", 2) == reached


def test_recent_actions_and_rewards_are_inputs_until_the_episode_ends():
    net = network(core="none", prev_actions=3, prev_rewards=2)
    assert steps_changed_by(net, "prev_action", 1) == [1, 2, 3]
    assert steps_changed_by(net, "prev_action", 5) == [5]
    assert steps_changed_by(net, "prev_reward", 7) == [7, 8]
    assert steps_changed_by(net, "prev_action", 6) == steps_changed_by(net, "prev_reward", 6) == []


def test_recent_actions_may_outlast_the_episode():
    net = network(core="none", prev_actions=2, reset_history=False)
    assert (steps_changed_by(net, "prev_action", 5), steps_changed_by(net, "prev_action", 6)) == ([5, 6], [6, 7])


def test_the_last_encoder_layer_and_the_core_take_their_own_activations():
    net = network(core="none", fcnet_hiddens=[5, 4], fcnet_last_activation="linear", core_activation="tanh")
    weights = {name: weight.numpy() for name, weight in named_variables(net)}
    hidden = np.maximum(sequence().observation[0][:, 0] @ weights["towers.0.encoder.dense.0.kernel"], 0)
    expected = np.tanh(hidden @ weights["towers.0.encoder.dense.1.kernel"]) @ weights["value_head.kernel"]
    np.testing.assert_allclose(values(net, sequence()), expected[:, 0], atol=1e-6)


def test_initializers_redraw_the_weights_that_they_match_in_order():
    rules = [["*", "uniform", 0.125], ["*.dense.1.kernel", "orthogonal", 3], ["*.projection.kernel", "lecun_normal", 2]]
    net = network(fcnet_hiddens=[64, 64], initializers=rules)
    weights = {name: weight.numpy() for name, weight in named_variables(net)}
    square = weights["towers.0.encoder.dense.1.kernel"]
    np.testing.assert_allclose(square.T @ square, 9 * np.eye(64), atol=1e-4)
    assert weights["towers.0.core.stack.0.projection.kernel"].std() == pytest.approx(2 / 8, rel=0.03)
    assert 0.11 < np.abs(weights["towers.0.encoder.dense.0.bias"]).max() <= 0.125
    with pytest.raises(ValueError, match=r"'kernel' matches no weight.*value_head\.kernel"):
        network(initializers=[["kernel", "uniform", 1]])


@pytest.mark.parametrize("stride", [1, 3])
def test_acting_equals_training_with_every_model_option(stride):
    net = network(
        prev_actions=3,
        prev_rewards=2,
        carry_state=False,
        vf_share_layers=False,
        post_fcnet_hiddens=[5],
        head_hiddens=[4],
        fcnet_activation="linear",
    )
    np.testing.assert_allclose(values(net, sequence(), stride), values(net, sequence()), atol=1e-5)


def test_a_separate_critic_shares_no_weight_with_the_policy():
    net = network(vf_share_layers=False)
    with tf.GradientTape(persistent=True) as tape:
        outputs, _ = net.unroll(tf.nest.map_structure(tf.constant, sequence()), net.initial_state(1))
    weights = [weight.value for weight in net.trainable_weights]
    of_policy, of_value = ([g is not None and np.any(g) for g in tape.gradient(y, weights)] for y in outputs)
    assert all(a != b for a, b in zip(of_policy, of_value, strict=True))


def test_parameter_count_by_hand():
    encoder, lstm, heads = 2 * 64 + 64, 4 * (64 * 64 + 64 * 64 + 64), 65 * 3 + 65
    assert network(core="lstm").param_count == encoder + lstm + heads


def test_convolution_has_same_padding_and_scales_bytes():
    image = np.random.default_rng(0).integers(256, size=(7, 7, 1), dtype=np.uint8)
    net = network(spaces.Box(0, 255, (7, 7, 1), np.uint8), conv_filters=[[1, [3, 3], 2]], conv_activation="linear")
    encoder = net.towers[0].vision[0]
    expected = signal.correlate2d(image[..., 0] / 255, encoder.kernels[0].numpy()[..., 0, 0], "same")[::2, ::2]
    np.testing.assert_allclose(encoder.apply(tf.constant(image[None, None]))[0, 0], expected.ravel(), atol=1e-5)


@pytest.mark.parametrize(("kernel", "stride"), [((3, 3), 1), ((4, 3), 2), ((8, 8), 4), ((2, 1), 3), ((5, 9), 5)])
def test_a_product_over_patches_equals_tensorflows_convolution(kernel, stride):
    x, weights = tf.random.stateless_normal((2, 11, 8, 3), (0, 0)), tf.random.stateless_normal((*kernel, 3, 4), (0, 1))
    found = patches(x, *kernel, stride) @ tf.reshape(weights, (-1, 4))
    np.testing.assert_allclose(found, tf.nn.conv2d(x, weights, stride, "SAME"), atol=1e-4)


def test_a3c_preset():
    net = network(spaces.Box(0, 255, (42, 42, 1), np.uint8), conv_filters="a3c")
    encoder = net.towers[0].vision[0]
    assert [tuple(k.shape) for k in encoder.kernels] == [(3, 3, 1, 32)] + [(3, 3, 32, 32)] * 3
    assert (encoder.output_size, encoder.activation) == (3 * 3 * 32, keras.activations.elu)
    np.testing.assert_allclose(np.linalg.norm(net.policy_head.kernel.numpy(), axis=0), 0.01, rtol=1e-5)


def test_filters_are_derived_from_the_image_and_refused_without_one():
    assert derive_filters(84, 84) == ((16, 8, 4), (32, 4, 2), (64, 4, 2))
    stacked_frames = network(spaces.Box(0, 255, (4, 12, 12), np.uint8)).towers[0].vision[0]
    assert tuple(stacked_frames.kernels[0].shape) == (4, 4, 4, 16)
    with pytest.raises(ValueError, match="flat"):
        network(conv_filters="nature")


def test_orthogonal_start():
    net = network(core="lstm", orthogonal_gain=2.0, policy_gain=0.1)
    layer = net.towers[0].core.stack[0]
    for kernel, gain in [(layer.recurrent_kernel, 2), (net.policy_head.kernel, 0.1), (net.value_head.kernel, 1)]:
        np.testing.assert_allclose(np.linalg.svd(kernel.numpy())[1], gain, rtol=1e-4)
    assert not layer.projection.bias.numpy().any()


def test_initial_weights_depend_on_the_seed_alone():
    spec = network(core="lru").spec
    first, other, again = (initial_weights(spec, seed).trainable for seed in (1, 2, 1))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


@pytest.mark.parametrize("core", CORE_NAMES)
def test_our_cores_get_their_weights_without_seeding_tensorflow(core):
    """That would make it prepare every program again, at each new seed."""
    spec = NetworkSpec(interface=Interface.of(VECTOR, CHOICE), core=core)
    seed_everything(1)
    expected = weights_of(Network(spec))
    seed_everything(2)
    draw = tf.random.uniform(())
    seed_everything(2)
    np.testing.assert_equal(initial_weights(spec, 1), expected)
    assert tf.random.uniform(()) == draw


def test_masked_actions_have_no_probability():
    net = network(spaces.Dict(x=VECTOR, allowed=spaces.MultiBinary(3)), mask="allowed")
    vector = net.spec.interface.pack([{"x": [0.1, 0.2], "allowed": [1, 0, 1]}])[0]
    inputs = Inputs((tf.constant(vector[None]),), tf.zeros((1, 1, 1)), tf.zeros((1, 1)), tf.ones((1, 1), tf.bool))
    logits = net.unroll(inputs, net.initial_state(1))[0].logits
    np.testing.assert_allclose(softmax(logits[0, 0]), [0.5, 0, 0.5], atol=0.01)
    assert float(net.distribution.entropy(logits)[0, 0]) == pytest.approx(np.log(2), abs=1e-3)


def test_distribution_against_scipy():
    distribution = ActionDistribution(Interface.of(VECTOR, spaces.Tuple([spaces.MultiDiscrete([2, 3]), VECTOR])))
    logits = np.float32([0.3, -0.2, 1, 0, -1, 0.5, -1.5, -0.7, 0.4])
    a, b, gaussian = softmax(logits[:2]), softmax(logits[2:5]), stats.norm(logits[5:7], np.exp(logits[7:]))
    action = np.float32([1, 2, 0.1, -0.3])
    expected = np.log(a[1] * b[2]) + gaussian.logpdf(action[2:]).sum()
    assert float(distribution.log_prob(logits, action)) == pytest.approx(expected, abs=1e-5)
    expected = stats.entropy(a) + stats.entropy(b) + gaussian.entropy().sum()
    assert float(distribution.entropy(logits)) == pytest.approx(expected, abs=1e-5)
    # From a uniform choice and a standard normal, KL is the cross-entropy less the entropy.
    expected = stats.entropy(a, [0.5] * 2) + stats.entropy(b, [1 / 3] * 3) - gaussian.entropy().sum()
    expected += (np.log(2 * np.pi) + gaussian.var() + gaussian.mean() ** 2).sum() / 2
    assert float(distribution.divergence(logits, np.zeros(9, np.float32))) == pytest.approx(expected, abs=1e-5)
    noise = distribution.shape_noise(np.random.default_rng(0).random((20_000, 7), np.float32))
    samples = distribution.sample(np.tile(logits, (20_000, 1)), noise).numpy()
    np.testing.assert_allclose(np.bincount(samples[:, 1].astype(int)) / 20_000, b, atol=0.015)
    np.testing.assert_allclose(
        [samples[:, 2:].mean(0), samples[:, 2:].std(0)], [gaussian.mean(), gaussian.std()], atol=0.04
    )
    np.testing.assert_allclose(distribution.sample(logits, np.zeros(7, np.float32)), [0, 0, 0.5, -1.5])
