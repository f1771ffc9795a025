"""RLlib's own numbers against ours."""

from pathlib import Path

import numpy as np
import pytest

from archs.registry import CORE_NAMES
from sweeps.engines.protocol import Diverged
from sweeps.engines.rllib import support
from sweeps.envs.make import describe_env
from sweeps.spec import SCALAR_KEYS

EVERYTHING = {"id": "rllib_user_envs.py:Everything", "action_mask": "legal"}
UNMASKED = {"id": "rllib_user_envs.py:Everything", "args": {"strict": False}, "obs_keys": ["body"]}
HISTORY = {"prev_actions": 2, "prev_rewards": 2}
LIKELIEST = {"reward_scale": 0.25, "rllib_config": {"explore": False}}


def test_fused_advantages_losses_and_gradient_match_rllibs_ppo(insider, tiny):
    import tensorflow as tf

    from archs.network import Inputs, Network
    from archs.weights import Weights
    from sweeps.engines.fused import iteration, learner, rollout

    length, copies = 32, 8
    train = {"num_envs": copies, "rollout_length": length, "max_seq_len": length, "gamma": 0.9, "lambda": 0.8}
    train |= {"vf_clip_param": 9.0, "vf_loss_coeff": 0.3, "entropy_coeff": 0.05, "clip_param": 0.1, "kl_coeff": 0.2}
    spec = tiny(env={"id": "stateless_cartpole", "args": {"length": 15}}, train=train, core_options={"size": 16})
    insider("restart", spec)
    rows, moved, stats, gradient = insider("ppo_on_one_batch", 0.2)

    def column(name):
        return tf.constant(np.swapaxes(rows[name].reshape(copies, length, *rows[name].shape[1:]), 0, 1))

    assert rows["terminateds"].any() and rows["truncateds"].any()
    ended, following = column("terminateds") | column("truncateds"), column("values_bootstrapped")
    action = tf.cast(column("actions"), tf.float32)[..., None]
    first = tf.concat([tf.ones((1, copies), tf.bool), ended[:-1]], 0)
    trajectory = rollout.Trajectory(
        inputs=Inputs((column("obs"),), tf.zeros_like(action), tf.zeros((length, copies)), first),
        logits=column("action_dist_inputs"),
        value=column("vf_preds"),
        action=action,
        reward=column("rewards"),
        ended=ended,
        value_at_limit=tf.where(column("truncateds"), following, 0),
        last_value=following[-1],
        memories=(),
    )
    network = Network(spec.config.network(describe_env(spec.config.env).interface))
    scalars = dict(zip(SCALAR_KEYS, iteration.Numbers.of(spec.config, 0).start, strict=True))
    switches = learner.Switches.of(spec.config.train)
    raw = learner.Learner(network, switches._replace(normalize_advantages="none"), copies)
    batch = raw.prepare(trajectory, trajectory.reward, scalars)
    np.testing.assert_allclose(batch.advantage, column("advantages"), atol=1e-5)
    np.testing.assert_allclose(batch.target, column("value_targets"), atol=1e-5)

    fused, trainable = learner.Learner(network, switches, copies), tf.constant(moved)
    batch = fused.prepare(trajectory, trajectory.reward, scalars)

    def loss(kl_coeff=0.2, **changes):
        weights = Weights(trainable, tf.zeros(0))
        measures, _ = fused.loss(weights, batch, network.initial_state(copies), scalars | changes)
        return measures.loss + kl_coeff * measures.kl

    with tf.GradientTape() as tape:
        tape.watch(trainable)
        total = loss()
    policy = loss(0.0, vf_loss_coeff=0.0, entropy_coeff=0.0)
    value = loss(0.0, vf_loss_coeff=1.0, entropy_coeff=0.0) - policy
    entropy = policy - loss(0.0, vf_loss_coeff=0.0, entropy_coeff=1.0)
    theirs = [stats[name] for name in ("total_loss", "policy_loss", "vf_loss", "entropy", "kl")]
    np.testing.assert_allclose([total, policy, value, entropy, loss(1.0) - loss(0.0)], theirs, atol=1e-5)
    assert abs(loss(clip_param=9.0) - total) > 1e-3 and abs(loss(vf_clip_param=np.inf) - total) > 1e-3  # both bind
    ours = tape.gradient(total, trainable).numpy()
    assert np.linalg.norm(ours) > 0.5
    np.testing.assert_allclose(0.5 * ours / np.linalg.norm(ours), gradient, atol=1e-5)

    measures, _ = fused.loss(Weights(trainable, tf.zeros(0)), batch, network.initial_state(copies), scalars)
    errors, targets = rows["value_targets"] - rows["vf_preds"], rows["value_targets"]
    found = [stats[name] for name in ("approx_kl", "clip_fraction", "grad_norm", "error_var", "target_var")]
    expected = [measures.approx_kl, measures.clip_fraction, np.linalg.norm(ours), errors.var(), targets.var()]
    np.testing.assert_allclose(found, expected, rtol=1e-4)


@pytest.mark.parametrize("core", CORE_NAMES)
def test_every_core_replays_what_it_did_after_an_update(core, insider, tiny):
    options = {"memory_length": 3} if "trxl" in core else {}
    insider("restart", tiny(core, "cue_corridor", {"lr": 0.01}, core_options=options, model={"policy_gain": 1}))
    before = insider("weights")
    errors = [insider("forward", "train").replay_error for _ in range(2)]
    assert max(errors) < 1e-4
    assert all((weights != before[name]).mean() > 0.1 for name, weights in insider("weights").items())


def test_replay_error_shows_that_stock_attention_trains_on_more_than_it_saw(insider, tiny):
    insider(
        "restart", tiny("rllib", "cue_corridor", rllib_model={"use_attention": True, "attention_memory_inference": 2})
    )
    assert insider("forward", "train").replay_error > 0.01


def test_a_core_that_trains_on_more_than_it_saw_fails_its_run(insider, tiny):
    core = f"{Path(__file__).parents[3]}/archs/user_cores.py:PeeksInTraining"
    insider("restart", tiny(core, "cue_corridor", model={"policy_gain": 1}))
    with pytest.raises(RuntimeError, match="ReplayMismatch: replay_error is"):
        insider("forward", "train")


def test_our_policy_acts_as_it_did_inside_rllib(insider, tiny):
    model = HISTORY | {"policy_gain": 1, "vf_share_layers": False}
    insider("restart", tiny("gtrxl", EVERYTHING, LIKELIEST, core_options={"size": 8, "memory_length": 3}, model=model))
    ends, (sampled, replayed), _ = insider("sampler_and_actor")
    assert ends and np.std(sampled) > 0.1
    np.testing.assert_allclose(replayed, sampled, atol=1e-4)


@pytest.mark.parametrize(
    ("env", "model", "stock"),
    [
        (UNMASKED, {"prev_rewards": 1}, {"use_lstm": True, "lstm_cell_size": 8}),
        ({"id": "stateless_pendulum", "args": {"length": 7}}, {"prev_actions": 1}, {"use_lstm": True}),
        ("memory_chain", HISTORY, {"use_attention": True, "attention_memory_inference": 3}),
        ("visual_match", {}, {"custom_model": "{}:NormalizedConv", "custom_model_config": {"frames": 3}}),
    ],
)
def test_evaluation_feeds_a_stock_model_what_rllibs_sampler_does(env, model, stock, insider, tiny, example_models):
    stock = {key: value.format(example_models) if key == "custom_model" else value for key, value in stock.items()}
    insider("restart", tiny("rllib", env, LIKELIEST, model=model, rllib_model=stock))
    ends, (sampled, replayed), (sampled_logits, replayed_logits) = insider("sampler_and_actor")
    assert ends
    np.testing.assert_allclose(replayed_logits, sampled_logits, atol=1e-5)
    np.testing.assert_allclose(replayed, sampled, atol=1e-5)


@pytest.mark.parametrize("algorithm", ["ppo", "impala", "appo"])
def test_epochs_minibatches_and_schedules_are_honoured(algorithm, insider, tiny):
    train = {"algorithm": algorithm, "num_epochs": 3, "lr": {"linear": [4e-3, 0]}}
    train["entropy_coeff"] = {"linear": [0.2, 0.1], "over": 128}
    insider("restart", tiny("gru", EVERYTHING, train, steps=256, model=HISTORY))
    progress = insider("forward", "train")
    assert progress.steps == 64 and (progress.replay_error is None) == (algorithm != "ppo")
    assert progress.entropy > 0 and progress.value_loss > 0 and progress.explained_variance < 1
    assert progress.episode_length >= 1 and (progress.grad_norm is None) == (algorithm != "ppo")
    assert insider("updates_and_schedules") == pytest.approx((6, 3e-3, 0.15))


def test_batch_normalisation_updates_its_moving_statistics(insider, tiny, example_models):
    insider("restart", tiny("rllib", "visual_match", rllib_model={"custom_model": f"{example_models}:normalized_conv"}))
    before = insider("weights")
    insider("forward", "train")
    changed = [name for name, weights in insider("weights").items() if (weights != before[name]).any()]
    assert sorted(changed) == sorted(before) and sum("moving" in name for name in changed) == 2


@pytest.mark.parametrize("algorithm", ["ppo", "appo"])
def test_setting_up_without_ray_trains_as_rllibs_own_setup_does(algorithm, insider, tiny):
    spec = tiny("rllib", train={"algorithm": algorithm})
    (ours, weights), (theirs, expected) = (insider("set_up_and_train", spec, by_rllib) for by_rllib in (False, True))
    assert theirs - ours == {"remote_requests_in_flight", "_remote_config_obj_ref", "_remote_args", "_pg_offset"}
    np.testing.assert_equal(weights, expected)


def test_a_variable_that_a_custom_model_does_not_register_is_named(insider, tiny, example_models, tmp_path):
    forgetful = tmp_path / "forgetful.py"
    forgetful.write_text(example_models.read_text().replace("(self.net.variables)", "(self.net.variables[1:])"))
    with pytest.raises(ValueError, match=r"register_variables left out \S*conv2d\S*kernel:0\. "):
        insider("restart", tiny("rllib", "visual_match", rllib_model={"custom_model": f"{forgetful}:NormalizedConv"}))


def test_returns_stay_raw(insider, tiny):
    insider("restart", tiny("rllib", {"id": "stateless_cartpole", "args": {"length": 5}}, {"reward_scale": 0.01}))
    progress = insider("forward", "train")
    assert (progress.episodes, progress.return_mean, insider("forward", "evaluate").score) == (12, 5, 5)


def test_a_loss_that_is_not_finite_is_divergence(insider, tiny):
    insider("restart", tiny("none", train={"reward_scale": 1e30}))
    with pytest.raises(Diverged):
        insider("forward", "train")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"train": {"rllib_config": {"kl_coef": 0.1}}}, "Did you mean 'kl_coeff'"),
        ({"train": {"rllib_config": {"evaluation_interval": 1}}}, "Set train.num_env_runners"),
        ({"rllib_model": {"custom_model": "nobody"}}, "nothing registered 'nobody'"),
        ({"rllib_model": {"custom_model": "rllib_user_envs.py:Everything"}}, "not a subclass of TFModelV2"),
    ],
)
def test_mistakes_that_only_rllib_can_see(settings, message, insider, tiny):
    with pytest.raises(ValueError, match=message):
        insider("restart", tiny("rllib", **settings))


def test_the_known_model_keys_are_rllibs(insider):
    obsolete = {"lstm_use_prev_action_reward", "custom_preprocessor"}
    public = {key for key in insider("model_keys") if not key.startswith("_")} - obsolete
    assert public == {*support.MODEL_KEYS, *support.UNREAD_MODEL_KEYS}


def test_no_train_key_is_ignored(insider, tiny):
    """A key that is added to TrainConfig fails this until the engine maps it or refuses it."""
    others = {"algorithm": "appo", "normalize_advantages": "none", "precision": "bfloat16"}
    others |= {"max_seq_len": 4, "minibatch_sequences": 1, "num_env_runners": 2, "rllib_config": {"use_gae": False}}
    base = tiny("rllib")
    for key, value in base.config.train:
        other = others.get(key) or (not value if isinstance(value, bool) else 2 * value if type(value) is int else 0.3)
        spec = tiny("rllib", train={key: other})
        if key not in ("reward_scale", "bootstrap_truncated") and not support.problems(spec.config):
            assert insider("settings", spec) != insider("settings", base), key


@pytest.mark.parametrize("bootstrap", [True, False])
def test_the_environment_scales_rewards_and_marks_time_limits(bootstrap, insider, tiny):
    train = {"reward_scale": 0.5, "bootstrap_truncated": bootstrap}
    insider("restart", tiny("none", {"id": "stateless_cartpole", "args": {"length": 4}}, train))
    rows = insider("ppo_on_one_batch", 0)[0]
    assert set(rows["rewards"]) == {0.5}
    assert (rows["truncateds"].sum(), rows["terminateds"].sum()) == ((16, 0) if bootstrap else (0, 16))
