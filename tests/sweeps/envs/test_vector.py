import random
import subprocess
import sys
from contextlib import closing

import gymnasium
import numpy as np
import popgym  # noqa: F401
import psutil
import pytest

from sweeps.envs.vector import Episode, make_vector_env
from sweeps.spec import EnvConfig

COUNTER = "user_envs.py:Counter"


def actions(*choices):
    return np.float32(choices)[:, None]


def history(config, seed, steps=12, copies=3, between=lambda: None):
    generator = np.random.default_rng(0)
    with closing(make_vector_env(config, copies)) as envs:
        sizes, seen = envs.interface.choice_sizes, [envs.reset(seed)[0]]
        for _ in range(steps):
            between()
            step = envs.step(np.float32(generator.random((copies, envs.interface.action_width)) * (sizes or 2) // 1))
            seen += [step.observation[0], *step[1:4]]
            seen += [step.final_observation[0][step.truncated]] if step.truncated.any() else []
        return np.concatenate([each.ravel() for each in seen]).tolist(), envs.finished_episodes()


def test_a_copy_resets_in_the_step_that_ends_it():
    envs = make_vector_env(EnvConfig(id=COUNTER, args={"limit": 2}, info_metrics=["success"]), 3)
    envs.reset(0)
    first = envs.step(actions(0, 1, 0))
    assert (first.observation[0].tolist(), first.final_observation) == ([[1], [0], [1]], None)
    second = envs.step(actions(0, 0, 1))
    assert second.observation[0].tolist() == [[0], [1], [0]]
    assert (second.terminated.tolist(), second.truncated.tolist()) == ([False, False, True], [True, False, False])
    assert second.final_observation[0][0] == 2
    won, lost = {"success": 1}, {"success": 0}
    assert envs.finished_episodes() == [Episode(1, 1, 1, won), Episode(0, 0, 2, lost), Episode(2, 1, 2, won)]
    assert envs.finished_episodes() == []


def test_a_built_in_batch_resets_only_the_copies_that_ended():
    envs = make_vector_env(EnvConfig(id="tmaze", args={"length": 1}), 2)
    cue = envs.reset(0)[0][0, 0]
    envs.step(actions(0, 0))
    step = envs.step(actions(2 if cue > 0 else 1, 0))
    assert abs(step.observation[0]).tolist() == [[1, 0], [0, 1]]
    steps = [envs.step(actions(1, 0)) for _ in range(6)]
    assert [each.truncated.tolist() for each in steps] == [[False, False]] * 5 + [[False, True]]
    assert (steps[-1].final_observation[0][1].tolist(), abs(steps[-1].observation[0][1]).tolist()) == ([0, 1], [1, 0])
    assert envs.finished_episodes() == [Episode(0, 1, 2, {}), Episode(1, 0, 8, {})]


def test_a_tasks_noise_is_not_what_an_actor_with_the_same_seed_draws():
    bits = make_vector_env(EnvConfig(id="repeat_after_me"), 200).reset(5)[0]
    assert 0.35 < (bits == (np.random.default_rng(5).random((200, 1), np.float32) >= 0.5)).mean() < 0.65


@pytest.mark.parametrize("env_id", ["cue_corridor", "user_envs.py:Careless", "popgym-MultiarmedBanditEasy-v0"])
def test_a_seed_decides_everything_whoever_else_draws_random_numbers(env_id):
    config = EnvConfig(id=env_id)
    disturbed = history(config, 1, between=lambda: (random.seed(), np.random.seed()))
    assert history(config, 1) == disturbed != history(config, 2)


def test_every_popgym_environment_repeats_from_its_seed():
    names = [name for name in gymnasium.registry if name.startswith("popgym-")]
    assert len(names) >= 42
    for name in names:
        assert history(EnvConfig(id=name), 1, copies=1) == history(EnvConfig(id=name), 1, copies=1), name


def test_workers_change_nothing_and_end_on_close():
    before = set(psutil.Process().children())
    config = {"id": "CartPole-v1", "args": {"max_episode_steps": 12}}
    assert history(EnvConfig(**config, workers=2), 1, steps=40, copies=5) == history(EnvConfig(**config), 1, 40, 5)
    assert set(psutil.Process().children()) <= before


@pytest.mark.parametrize(
    ("fault", "error", "message"),
    [
        ("raises", KeyError, "lost its map"),
        ("nan", ValueError, "'observation' holds NaN"),
        ("shape", ValueError, r"'observation' .* the shape \(1,\)"),
        ("nan_reward", ValueError, "reward that is NaN"),
        ("no_reward", ValueError, "reward must be one number, not None"),
        ("two_rewards", ValueError, "reward must be one number"),
        ("four_values", ValueError, r"step\(\) must return"),
        ("old_reset", ValueError, r"reset\(\) must return"),
    ],
)
def test_a_broken_environment_raises_its_cause(fault, error, message):
    with pytest.raises(error, match=message):
        history(EnvConfig(id=COUNTER, args={"fault": fault}), 0)


@pytest.mark.parametrize(("fault", "message"), [("raises", "KeyError: .*lost its map"), ("exits", "exit code 7")])
def test_the_cause_comes_back_from_a_worker(fault, message):
    with pytest.raises((RuntimeError, ChildProcessError), match=message):
        history(EnvConfig(id=COUNTER, args={"fault": fault}, workers=1), 0)


def test_a_reward_in_an_array_counts():
    _, episodes = history(EnvConfig(id=COUNTER, args={"fault": "boxed", "limit": 1}), 0)
    assert {episode.raw_return for episode in episodes} == {1}


@pytest.mark.parametrize(("key", "message"), [("sucess", "Did you mean 'success'"), ("name", "one finite number")])
def test_an_unusable_info_metric_fails_at_the_first_episode(key, message):
    with pytest.raises(ValueError, match=message):
        history(EnvConfig(id=COUNTER, info_metrics=[key]), 0, steps=3)


def test_a_busy_child_dies_with_its_parent():
    script = """
from sweeps.child import Child
child = Child("threading:Event")
child.receive()
child.send("wait")
print(flush=True)
child.receive()
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as parent:
        parent.stdout.readline()
        assert len(psutil.Process(parent.pid).children()) == 1
        parent.kill()
        assert parent.communicate(timeout=60)[0] == b""  # the pipe closes only when the child has gone too


def test_obs_keys_pick_the_fields_of_a_compiled_task():
    whole, picked = (make_vector_env(EnvConfig(id="autoencode", obs_keys=keys), 9).reset(0) for keys in (None, ["1"]))
    assert picked[0].tolist() == whole[0][:, 1:].tolist() and picked[0].any()
