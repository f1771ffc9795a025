"""One iteration of a linear policy, worked out again in NumPy."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import log_softmax

from sweeps.engines import start
from sweeps.spec import RunConfig, RunSpec

STEPS, COPIES, LENGTH = 12, 4, 5
TRAIN = {"num_envs": COPIES, "rollout_length": STEPS, "max_seq_len": STEPS, "num_minibatches": 1, "num_epochs": 2}
TRAIN |= {"lr": 0.2, "gamma": 0.9, "lambda": 0.8, "adam_epsilon": 1e-3}


def linear_run():
    env = {"id": "repeat_previous", "args": {"delay": 0, "length": LENGTH}}
    config = RunConfig(steps=1000, env=env, core="none", model={"fcnet_hiddens": [], "policy_gain": 1}, train=TRAIN)
    return start(RunSpec(arch="a", env="e", phase="test", trial=0, seed=0, config=config))


def test_the_seven_diagnostics_match_numpy():
    run = linear_run()
    rollout = run.trainer.part_of(run.trainer.roll_out([run])[1], run)
    weights = np.array(run.state.learned.weights.trainable, float)
    suit, action = (np.array(x)[..., 0].astype(int) for x in (rollout.inputs.observation[0], rollout.action))
    reward, ended, acted_value = np.array(rollout.reward), np.array(rollout.ended), np.array(rollout.value)

    advantage, later, v_next = np.zeros((STEPS, COPIES)), 0, np.array(rollout.last_value)
    for t in reversed(range(STEPS)):
        later = advantage[t] = reward[t] - acted_value[t] + 0.9 * ~ended[t] * (v_next + 0.8 * later)
        v_next = acted_value[t]
    target, standard = advantage + acted_value, (advantage - advantage.mean()) / advantage.std()

    def forward(w):
        log_probs = log_softmax(w[:16].reshape(4, 4)[suit] + w[16:20], axis=-1)
        return log_probs, np.take_along_axis(log_probs, action[..., None], -1)[..., 0], w[20:24][suit] + w[24]

    def measures(w):
        log_probs, log_prob, value = forward(w)
        ratio = np.exp(log_prob - forward(weights)[1])
        entropy, value_loss = -(np.exp(log_probs) * log_probs).sum(-1).mean(), ((value - target) ** 2).mean()
        loss = -np.minimum(ratio * standard, ratio.clip(0.8, 1.2) * standard).mean() + 0.5 * value_loss - 0.01 * entropy
        return loss, entropy, value_loss, (ratio - 1 - np.log(ratio)).mean(), (abs(ratio - 1) > 0.2).mean()

    def gradient(w):
        return approx_fprime(w, lambda w: measures(w)[0])

    first = gradient(weights)
    clipped = first * min(1, 0.5 / np.linalg.norm(first))
    updated = weights - 0.2 * clipped / (abs(clipped) + 1e-3)  # Adam's first step
    expected = np.mean([[*measures(w)[1:], np.linalg.norm(gradient(w))] for w in (weights, updated)], axis=0)

    point = run.train()
    found = [point.entropy, point.value_loss, point.approx_kl, point.clip_fraction, point.grad_norm]
    np.testing.assert_allclose(found, expected, rtol=1e-3)
    assert min(expected) > 0.005
    assert point.explained_variance == pytest.approx(1 - advantage.var() / target.var(), rel=1e-4)
    assert [point.episode_length, run.train().episode_length] == [LENGTH, LENGTH]
