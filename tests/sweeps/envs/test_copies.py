"""How the copies of an environment are built, seeded and reset."""

import subprocess
import sys
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import gym
import numpy as np
import pytest

from sweeps.engines.evaluation import play
from sweeps.envs.inspection import compare_copies
from sweeps.envs.make import describe_env, make_env
from sweeps.envs.vector import Setup, make_vector_env
from sweeps.spec import EnvConfig, RunConfig, RunSpec

LEVEL = "awkward_envs.py:Level"


def first_observations(env, seed=0, copies=3):
    with closing(make_vector_env(env, copies, setup=Setup(seed))) as envs:
        return envs.reset(seed)[0]


class Spectator:
    def begin(self, copies, seed, deterministic):
        self.seen = []

    def step(self, observation, reward, first, wipe):
        self.seen.append(observation[0].copy())
        return np.zeros((len(reward), 1), np.float32)


def evaluated(env, seed=0):
    actor, config = Spectator(), RunConfig(core="none", env=env, steps=1, evaluation={"episodes": 3})
    played = play(actor, RunSpec(arch="a", env="e", phase="test", trial=0, seed=seed, config=config))
    return actor.seen[0], played.score


def test_no_two_copies_runs_or_evaluations_draw_the_same_level():
    env = EnvConfig(id=LEVEL)
    levels = [each for seed in (0, 1, 2) for each in (first_observations(env, seed), evaluated(env, seed)[0])]
    assert len(np.unique(levels)) == np.size(levels) == 36


def test_a_seed_draws_the_same_levels_again_also_in_workers():
    alone = first_observations(EnvConfig(id=LEVEL), 7)
    assert alone.tolist() == first_observations(EnvConfig(id=LEVEL, workers=2), 7).tolist()


def test_every_space_that_an_environment_samples_is_seeded():
    first, again, other = (first_observations(EnvConfig(id="awkward_envs.py:Dice"), seed) for seed in (1, 1, 2))
    assert first.tolist() == again.tolist() and len(np.unique([first, other])) == 18


@pytest.mark.parametrize("inside", [None, "wrapper", "adapter"])
def test_one_object_is_never_taken_for_several_copies(inside):
    env = EnvConfig(id="awkward_envs.py:shared", args={"inside": inside})
    assert compare_copies(env).is_shared
    with pytest.raises(ValueError, match="same environment every time"):
        make_vector_env(env, 2)


@pytest.mark.parametrize(
    ("env", "normalizers"),
    [
        ({"id": "tmaze", "wrappers": [{"id": "NormalizeReward"}]}, ["NormalizeReward"]),
        ({"id": "awkward_envs.py:normalized"}, ["NormalizeObservation"]),
        ({"id": "awkward_envs.py:normalized", "args": {"frozen": True}}, []),
    ],
)
def test_running_statistics_are_found_at_any_depth(env, normalizers):
    facts = compare_copies(EnvConfig(**env))
    assert (facts.normalizers, facts.is_shared) == (normalizers, False)


@pytest.mark.parametrize(("env_id", "draws"), [(LEVEL, True), ("CartPole-v1", False), ("user_envs.py:Careless", False)])
def test_a_constructor_that_draws_is_noticed(env_id, draws):
    assert compare_copies(EnvConfig(id=env_id)).draws_when_built == draws


def test_reset_options_reach_every_reset_in_training_and_evaluation():
    env = EnvConfig(id=LEVEL, reset_options={"pay": 3})
    with closing(make_vector_env(env, 2)) as envs:
        envs.reset(0)
        assert [envs.step(np.zeros((2, 1), np.float32)).reward.tolist() for _ in range(3)] == [[3, 3]] * 3
    assert evaluated(env)[1] == 3


@pytest.mark.parametrize("env_id", ["tmaze", "awkward_envs.py:Dice", "old_envs.py:Walk"])
def test_reset_options_that_nothing_would_read_are_refused(env_id):
    with pytest.raises(ValueError, match="takes no options"):
        describe_env(EnvConfig(id=env_id, reset_options={"pay": 3}))


@pytest.mark.parametrize(
    ("name", "args"),
    [("Corridor", {"length": 5}), ("Corridor", {"env_config": {"length": 5}}), ("corridor", {"length": 5})],
)
def test_an_environment_written_for_rllib_gets_its_config(name, args):
    env = EnvConfig(id=f"awkward_envs.py:{name}", args=args)
    assert first_observations(env).tolist() == [[5, 0], [5, 1], [5, 2]]


def test_a_name_given_to_register_env(tmp_path):
    (tmp_path / "named.py").write_text(
        Path(__file__).with_name("awkward_envs.py").read_text()
        + "\nfrom ray.tune import register_env\nregister_env('long-hall', Corridor)\n"
    )
    script = (
        "from sweeps.envs.make import EnvConfig, make_env;"
        f"print(make_env(EnvConfig(id='{tmp_path}/named.py:long-hall', args={{'length': 4}})).reset()[0])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[4. 0.]\n"


def test_gym_0_19_keeps_registered_arguments_private(monkeypatch):
    walk = type(make_env(EnvConfig(id="old_envs.py:Walk")).env)
    spec = SimpleNamespace(entry_point=walk, _kwargs={"limit": 7}, max_episode_steps=None)
    monkeypatch.setattr(gym.envs, "registry", SimpleNamespace(env_specs={"Older-v0": spec}))
    assert make_env(EnvConfig(id="gym:Older-v0")).env.limit == 7
    assert compare_copies(EnvConfig(id="gym:Older-v0")).has_private_args
