"""A user's core in training."""

from pathlib import Path

import numpy as np
import pytest

from archs.policy import read_policy
from archs.weights import initial_weights
from sweeps.engines import pack, start
from sweeps.engines.replay import LIMITS, ReplayMismatch
from sweeps.spec import RunConfig, RunSpec

USER_CORES = Path(__file__).parents[3] / "archs/user_cores.py"
TINY = {"num_envs": 2, "rollout_length": 48, "max_seq_len": 48, "num_minibatches": 1, "num_epochs": 1, "lr": 0.01}


def spec(core, seed=0, steps=96):
    model = {"fcnet_hiddens": [3], "fcnet_activation": "tanh", "policy_gain": 1}
    env, core = {"id": "repeat_previous"}, f"{USER_CORES}:{core}"
    config = RunConfig(steps=steps, env=env, core=core, model=model, train=TINY, evaluation={"episodes": 2})
    return RunSpec(arch="a", env="e", phase="test", trial=0, seed=seed, config=config)


def test_keras_layers_are_seeded_counted_trained_and_saved(tmp_path):
    trainer = start(spec("WithLayers"))
    cell, norm, dense = 3 * 4 * (4 + 4 + 2), 2 * 4, 4 * 4 + 4
    assert trainer.params == start(spec("Leaky")).params + cell + norm + dense
    same, other = (initial_weights(trainer.network.spec, seed).trainable for seed in (0, 1))
    assert np.array_equal(same, trainer.state.learned.weights.trainable) and not np.array_equal(same, other)
    before = trainer.policy().named_weights()
    assert trainer.train().replay_error < 1e-4
    for name, data in trainer.policy_files().items():
        (tmp_path / name).write_bytes(data)
    after = read_policy(tmp_path).named_weights()
    np.testing.assert_equal(after, trainer.policy().named_weights())
    assert not [name for name in before if np.array_equal(before[name], after[name])]


def test_keras_layers_are_built_and_trained_on_jax_too(on_jax):
    before, *_, after = on_jax("one_iteration", spec("WithLayers"))
    assert len(before) == start(spec("WithLayers")).params and np.all(before != after)


def test_a_run_that_trains_on_more_than_it_saw_fails_alone_and_in_a_pack():
    with pytest.raises(ReplayMismatch, match=r"replay_error is .* far above the rounding of float32"):
        start(spec("PeeksInTraining")).train()
    runs = [start(spec("PeeksInTraining", seed)) for seed in (0, 1)]
    assert [type(result) for (result,) in pack(runs, 2).train(runs)] == [ReplayMismatch] * 2


def test_rounding_that_a_core_magnifies_fails_no_run():
    assert start(spec("Chaotic")).train().replay_error > LIMITS["float32"]


def test_the_check_looks_at_the_right_iteration_within_a_call_of_several(monkeypatch):
    """The limit is set so that only a later iteration passes it."""
    run = spec("PeeksInTraining", steps=16 * 96)
    monkeypatch.setitem(LIMITS, "float32", np.inf)
    errors = [point.replay_error for point in train_in_long_calls(run)]
    worst = int(np.argmax(errors))
    assert worst > 1 and len(errors) == 16
    monkeypatch.setitem(LIMITS, "float32", (max(errors[:worst]) + errors[worst]) / 2)
    *sound, failure = train_in_long_calls(run)
    assert [point.replay_error for point in sound] == errors[:worst] and isinstance(failure, ReplayMismatch)


def train_in_long_calls(spec):
    run, points = start(spec), []
    while not run.finished and not any(isinstance(point, Exception) for point in points):
        points += run.trainer.train([run], seconds=1)[0]
    return points
