import ipaddress
import os
from contextlib import closing
from dataclasses import replace

import psutil
import pytest

import archs
from sweeps.engines import start
from sweeps.engines.evaluation import evaluate
from sweeps.engines.rllib.trainer import close_idle_children


def finish(trainer):
    curve = []
    while not trainer.finished:
        curve.append(replace(trainer.train(), seconds=0))
    return curve, trainer.evaluate()


def test_a_reused_child_repeats_a_run_and_its_policy_loads(tiny, tmp_path):
    spec = tiny(env="stateless_pendulum", steps=100)
    with closing(start(spec)) as trainer:
        curve, evaluation = finish(trainer)
        for name, content in trainer.policy_files().items():
            (tmp_path / name).write_bytes(content)
    children = psutil.Process().children()
    with closing(start(tiny("rllib", rllib_model={"use_lstm": True}))) as trainer:
        assert trainer.policy_files() == {} and trainer.checkpoint() is None
        assert trainer.params == (3 + 1) * 64 + (64 + 256 + 1) * 4 * 256 + (256 + 1) * 3
    with closing(start(spec)) as trainer:
        assert finish(trainer) == (curve, evaluation)
    assert psutil.Process().children() == children
    assert [point.steps for point in curve] == [64, 128]
    assert evaluate(archs.load_policy(tmp_path), spec).score == pytest.approx(evaluation.score, rel=1e-3)
    assert "TF_USE_LEGACY_KERAS" not in os.environ


def test_a_broken_environment_fails_the_run_with_its_cause(tiny):
    env = {"id": "rllib_user_envs.py:Everything", "args": {"breaks": True}}
    with closing(start(tiny("none", env))) as trainer, pytest.raises(RuntimeError, match="the simulator has gone"):
        trainer.train()


def test_env_runners_find_the_users_files_stay_on_loopback_and_end(tiny, example_models, tmp_path, monkeypatch):
    close_idle_children()
    monkeypatch.setenv("HOME", str(tmp_path))
    env = {"id": "rllib_user_envs.py:Everything", "args": {"strict": False}, "obs_keys": ["body"]}
    model = {"custom_model": f"{example_models}:MaskedLSTM", "custom_model_config": {"size": 8}}
    before = set(psutil.Process().children(recursive=True))
    with closing(start(tiny("rllib", env, {"num_env_runners": 1}, rllib_model=model))) as trainer:
        curve, evaluation = finish(trainer)
        started = set(psutil.Process().children(recursive=True)) - before
        sockets = [each for process in started for each in process.net_connections() if each.status == "LISTEN"]
    assert sum(point.episodes for point in curve) > 5 and evaluation.score > 0
    assert max(point.replay_error for point in curve) < 1e-4  # so the runner had the learner's weights
    assert sockets and all(ipaddress.ip_address(each.laddr.ip.removeprefix("::ffff:")).is_loopback for each in sockets)
    _, left = psutil.wait_procs(started, timeout=10)
    assert [process for process in left if process.status() != psutil.STATUS_ZOMBIE] == []
    assert not list(tmp_path.rglob("*token*"))


def test_it_refuses_before_it_starts_anything(tiny):
    with pytest.raises(ValueError, match="carry_state"):
        start(tiny(model={"carry_state": False}))
