import keras
import numpy as np
import pytest
import tensorflow as tf

from sweeps.engines.fused import losses
from sweeps.engines.fused.episodes import EpisodeTally, count_episodes
from sweeps.engines.fused.iteration import Numbers
from sweeps.engines.fused.learner import Optimizer, adam, clip_by_norm
from sweeps.engines.fused.moments import Moments
from sweeps.engines.fused.sequences import Sequences
from sweeps.spec import SCALAR_KEYS, RunConfig, Schedule, value_at


def column(*values):
    return tf.constant(values, tf.float32)[:, None]


def test_advantages_by_hand():
    # Errors are 1 + 1 - 1, 0 + 0 - 2 (terminal), 2 + 2 - 3; each passes on a quarter, but not across the end.
    found = losses.advantages(column(1, 0, 2), column(1, 2, 3), column(2, 0, 4), column(0, 1, 0) > 0, 0.5, 0.5)
    np.testing.assert_allclose(found[:, 0], [1 - 2 / 4, -2, 1])


def test_policy_loss_by_hand():
    ratio, advantage = column(1.5, 1.5, 0.5, 0.5), column(1, -1, 1, -1)
    found = losses.policy_loss(tf.math.log(ratio), tf.zeros((4, 1)), advantage, 0.2)
    assert float(found) == pytest.approx(-(1.2 - 1.5 + 0.5 - 0.8) / 4)


@pytest.mark.parametrize(
    ("cap", "change", "expected"),
    [(np.inf, np.inf, (1 + 9) / 2), (4, np.inf, (1 + 4) / 2), (np.inf, 0.5, (6.25 + 9) / 2)],
)
def test_value_loss_by_hand(cap, change, expected):
    assert float(losses.value_loss(column(2, 3), column(0, 0), column(3, 0), cap, change)) == pytest.approx(expected)


def test_adam_equals_keras():
    random = np.random.default_rng(0)
    ours = tf.constant(random.standard_normal(5, np.float32))
    theirs, state = keras.Variable(ours), Optimizer(tf.zeros(()), tf.zeros(5), tf.zeros(5))
    optimizer = keras.optimizers.AdamW(0.1, weight_decay=0.2, epsilon=1e-12, global_clipnorm=1.5)
    for gradient in random.standard_normal((6, 5), np.float32):
        scalars = {"lr": 0.1, "weight_decay": 0.2, "adam_epsilon": 1e-12}
        ours, state = adam(ours, clip_by_norm(tf.constant(gradient), 1.5)[0], state, scalars)
        optimizer.apply([tf.constant(gradient)], [theirs])
    np.testing.assert_allclose(ours, theirs.numpy(), atol=1e-5)


def test_moments_equal_those_of_all_the_data():
    batches = [np.random.default_rng(i).normal(10 * i, 1 + i, (4 + i, 3, 2)).astype("float32") for i in range(3)]
    moments = Moments.empty((2,))
    for batch in batches:
        moments = moments.including(tf.constant(batch))
    data = np.concatenate(batches).reshape(-1, 2)
    np.testing.assert_allclose([moments.mean, moments.deviation], [data.mean(0), data.std(0)], rtol=1e-5)


def test_sequences_are_chunks_of_one_copy():
    numbers = np.arange(12, dtype="float32").reshape(4, 3)
    images = np.broadcast_to(numbers.astype("uint8")[..., None, None], (4, 3, 2, 2))
    taken = Sequences(tuple(map(tf.constant, (numbers, numbers > 6, images))), 2).take(tf.constant([4, 0]))
    assert taken[0].numpy().tolist() == taken[2].numpy()[..., 0, 0].tolist() == [[7, 0], [10, 3]]
    assert taken[1].numpy().tolist() == [[True, False], [True, False]]


def test_episodes_span_rollouts():
    reward, ended = np.float32([[1, 1], [2, 1], [4, 1]]), np.array([[1, 0], [0, 1], [1, 0]], bool)
    before = EpisodeTally.empty(2)._replace(returns=np.float32([10, 20]), lengths=np.float32([5, 7]))
    after, counts = count_episodes(before, reward, ended)
    np.testing.assert_allclose(counts, [3, (11 + 22 + 6) / 3, (11 + 22 + 6) / 3, (6 + 9 + 2) / 3])
    assert np.ravel(after[:2]).tolist() == [0, 1, 0, 1] and after.recent[-3:].numpy().tolist() == [11, 22, 6]


def test_the_device_keeps_the_last_hundred_returns():
    tally, every = EpisodeTally.empty(2), np.ones((30, 2), bool)
    for returns in np.arange(180, dtype="float32").reshape(3, 30, 2):
        tally, counts = count_episodes(tally, returns, every)
    np.testing.assert_allclose(counts, [60, 149.5, 129.5, 1])
    np.testing.assert_allclose(count_episodes(tally, returns, ~every)[1], [0, np.nan, 129.5, np.nan])


def test_schedules():
    assert value_at(Schedule(linear=(1, 0)), 25, 100) == 0.75
    assert [value_at(Schedule(linear=(1, 0.5), over=10), done, 100) for done in (0, 5, 50)] == [1, 0.75, 0.5]
    train = {"lr": 0.5, "lr_decay": True, "entropy_coeff": Schedule(linear=(1, 0.5), over=10)}
    sizes = {"num_envs": 1, "rollout_length": 5, "max_seq_len": 5, "num_minibatches": 1}
    numbers = Numbers.of(RunConfig(steps=100, env={"id": "tmaze"}, core="none", train=train | sizes), seed=0)
    at_5, at_50 = (dict(zip(SCALAR_KEYS, numbers.scalars(done // 5).numpy(), strict=True)) for done in (5, 50))
    assert [at_5["entropy_coeff"], at_50["entropy_coeff"]] == [0.75, 0.5]
    assert [at_50["lr"], at_50["vf_clip_param"]] == [0.25, np.inf]
