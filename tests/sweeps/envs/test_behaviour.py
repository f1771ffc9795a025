import gc
from contextlib import closing

import numpy as np
import pytest

from analysis.fingerprints import differ
from sweeps.engines.evaluation import play
from sweeps.envs.behaviour import observe
from sweeps.envs.inspection import inspect_env
from sweeps.envs.random_play import play_randomly
from sweeps.envs.vector import make_vector_env
from sweeps.spec import EnvConfig, Habits, RunConfig, RunSpec


@pytest.fixture(autouse=True, scope="module")
def _small_heap():
    """`observe` looks through every object for random generators, and earlier tests leave millions behind."""
    gc.collect()
    gc.freeze()


def config(name, wrappers=(), **args):
    return EnvConfig(id=f"misleading_envs.py:{name}", args=args, wrappers=wrappers)


class Idler:
    def begin(self, copies, seed, deterministic):
        self.starts = 0

    def step(self, observation, reward, first, wipe):
        self.starts += first.sum()
        return np.zeros((len(first), 1), np.float32)


def returns(env, episodes=96, actor=None):
    run = RunConfig(steps=1, env=env, core="none", evaluation={"episodes": episodes})
    spec = RunSpec(arch="a", env="e", phase="test", trial=0, seed=0, config=run, habits=observe(env).habits)
    return [episode.raw_return for episode in play(actor or Idler(), spec).episodes]


@pytest.mark.parametrize("name", ["Draws", "DefaultSeed", "FallbackSeed", "SharedGenerator"])
def test_every_scored_episode_is_another_one(name):
    assert len(set(returns(config(name)))) == 96


@pytest.mark.parametrize("length", [1, 20])
def test_a_fixed_list_of_levels_is_played_through(length):
    assert returns(config("LevelList", length=length)) == list(range(96))
    assert "same series" in observe(config("LevelList", length=length)).notes("levels")[0]


@pytest.mark.parametrize("env", ["CartPole-v1", "Taxi-v3", "popgym-RepeatFirstEasy-v0", "misleading_envs.py:Plain"])
def test_an_ordinary_environment_needs_no_allowance(env):
    found = observe(EnvConfig(id=env))
    assert found.fingerprint and found.model_dump(exclude_defaults=True).keys() == {"fingerprint"}


def test_one_that_never_repeats_is_accepted_without_a_fingerprint():
    found = observe(config("Unseeded"))
    assert (found.fingerprint, found.disturbed, found.habits) == ({}, None, Habits())
    assert "will not repeat" in found.notes("coin")[0]


@pytest.mark.parametrize("name", ["CueInTheClass", "NoisyCueInTheClass"])
def test_copies_that_share_state_are_found_out(name):
    assert observe(config(name, length=3)).disturbed == "rewards"
    assert observe(config(name, length=3), shares_a_process=False).disturbed is None


@pytest.mark.parametrize("name", ["SharedGenerator", "OneArray"])
def test_copies_may_share_a_generator_or_an_array(name):
    assert observe(config(name, length=3)).disturbed is None


def test_a_wrapper_keeps_the_observation_that_it_was_given():
    env = config("OneArray", [{"id": "DelayObservation", "args": {"delay": 2}}], length=9)
    with closing(make_vector_env(env, 2)) as vector:
        vector.reset(0)
        assert [vector.step(np.zeros((2, 1))).observation[0][0, 0] for _ in range(5)] == [0, 0, 1, 2, 3]
    assert "an array that it overwrites" in observe(env).corrections[0]


@pytest.mark.parametrize(("limit", "length"), [(40, 40), (4, 4)])
def test_the_outer_time_limit_holds(limit, length):
    assert (
        returns(config("PaysForTen-v0", [{"id": "TimeLimit", "args": {"max_episode_steps": limit}}]), 2) == [length] * 2
    )


def test_a_time_limit_on_each_trial_of_an_episode_stays():
    assert returns(config("trials"), 2) == [4, 4]


@pytest.mark.parametrize(
    ("name", "game"), [("arcade", 30), ("arcade_that_reports_itself", 30), ("recorded_and_cut_short", 15)]
)
def test_the_score_is_the_return_that_the_environment_reports(name, game):
    assert returns(config(name), 40) == [game] * 40
    assert "reports its own returns" in observe(config(name)).notes(name)[0]


def test_the_memory_is_still_wiped_at_each_life():
    returns(config("arcade"), 1, actor := Idler())
    chance = play_randomly(config("arcade"), 100, 10)
    assert (actor.starts, chance.episode_length, chance.mean_return) == (3, 2, 30)


def test_a_fingerprint_shows_a_change_but_not_rounding():
    first, rounded, richer, longer = (
        observe(config("Plain", **args)).fingerprint for args in ({}, {"pay": 1 + 2e-7}, {"pay": 1.001}, {"length": 2})
    )
    assert [differ(first, other) for other in (rounded, richer, longer, {})] == [False, True, True, False]


def test_a_value_put_before_the_others_is_no_change_of_behaviour():
    before, now = (observe(EnvConfig(id="Pendulum-v1", test_args={"g": {"grid": grid}})) for grid in ([5], [2, 5]))
    assert before.fingerprint.keys() & now.fingerprint.keys() and not differ(before.fingerprint, now.fingerprint)


def test_the_training_value_comes_from_args_or_else_the_default():
    changes = {"g": 5, "max_episode_steps": 400}
    assert inspect_env(EnvConfig(id="Pendulum-v1", test_args=changes)).trained_args == {
        "g": 10,
        "max_episode_steps": 200,
    }
    assert inspect_env(EnvConfig(id="Pendulum-v1", args={"g": 7}, test_args={"g": 5})).trained_args == {"g": 7}
