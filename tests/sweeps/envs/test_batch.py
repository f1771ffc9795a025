from contextlib import closing

import numpy as np
import pytest

from archs.references import resolve
from sweeps.engines.evaluation import play
from sweeps.envs.behaviour import observe
from sweeps.envs.inspection import inspect_env
from sweeps.envs.make import describe_env
from sweeps.envs.vector import Episode, Setup, make_vector_env
from sweeps.spec import EnvConfig, Habits, RunConfig, RunSpec

MODES = ("NextStep", "SameStep", "Disabled")
NO_CHANGE = [{"id": "ClipReward", "args": {"max_reward": 9}}]


def config(name, keys=None, **args):
    return EnvConfig(id=f"vector_envs.py:{name}", args=args, **(keys or {}))


def course(env, copies=3, step_limit=None, habits=None):
    """All that training sees in 100 random steps."""
    random = np.random.default_rng(0)
    with closing(make_vector_env(env, copies, step_limit, Setup(habits=habits or Habits()))) as envs:
        seen = [envs.reset(0)[0].tolist()]
        for _ in range(100):
            step = envs.step(np.float32(random.integers(2, size=(copies, 1))))
            final = step.final_observation and step.final_observation[0][step.truncated].tolist()
            seen.append([step.observation[0].tolist(), *(each.tolist() for each in step[1:4]), final])
        return seen, envs.finished_episodes()


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("size", [{}, {"num_envs": 2}, {"num_envs": 5}], ids=str)
def test_episodes_end_where_they_were_worked_out_to(mode, size):
    envs = make_vector_env(config("Counters", {"info_metrics": ["won"]}, mode=mode, **size), 3)
    assert envs.reset(0)[0].tolist() == [[0], [0], [0]]
    steps = [envs.step(np.float32(row)[:, None]) for row in ([0, 1, 0], [0, 1, 0], [0, 0, 1], [1, 0, 0])]
    assert [step.observation[0][:, 0].tolist() for step in steps] == [[1, 0, 1], [2, 0, 2], [0, 1, 0], [0, 2, 1]]
    assert [step.reward.tolist() for step in steps] == [[1, 1, 1], [2, 1, 2], [3, 1, 3], [1, 2, 1]]
    assert [np.flatnonzero(step.terminated).tolist() for step in steps] == [[1], [1], [2], [0]]
    assert [np.flatnonzero(step.truncated).tolist() for step in steps] == [[], [], [0], []]
    assert steps[2].final_observation[0][0] == 3
    ends = [(1, 1, 1, 1), (1, 1, 1, 1), (0, 6, 3, 0), (2, 6, 3, 1), (0, 1, 1, 1)]
    assert envs.finished_episodes() == [Episode(*end, {"won": won}) for *end, won in ends]


@pytest.mark.parametrize("mode", MODES)
def test_a_cut_episode_restarts_its_own_copy_alone(mode):
    envs = make_vector_env(config("Counters", mode=mode), 2, step_limit=2)
    envs.reset(0)
    steps = [envs.step(np.float32(row)[:, None]) for row in ([0, 1], [0, 0], [0, 0])]
    assert [step.observation[0][:, 0].tolist() for step in steps] == [[1, 0], [0, 1], [1, 0]]
    assert envs.finished_episodes() == [Episode(1, 1, 1, {}), Episode(0, 3, 2, {}, True), Episode(1, 3, 2, {}, True)]


@pytest.mark.parametrize(("mode", "sizes"), [("SameStep", [6]), ("Disabled", [6]), ("NextStep", [1] * 6)])
def test_copies_step_in_one_call_unless_one_could_not_be_reset_alone(mode, sizes, monkeypatch):
    counters, stepped, env = resolve("vector_envs.py:Counters"), [], config("Counters", mode=mode)
    step = counters.step
    monkeypatch.setattr(counters, "step", lambda self, actions: stepped.append(len(actions)) or step(self, actions))
    envs = make_vector_env(env, 6)
    envs.reset(0)
    envs.step(np.zeros((6, 1), np.float32))
    assert (stepped, inspect_env(env).is_unbatched) == (sizes, len(sizes) > 1)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("args", "keys", "how"),
    [
        ({}, {}, {}),
        ({"num_envs": 2, "copy": False}, {}, {"step_limit": 18}),
        ({"outside": ["RecordEpisodeStatistics", "DictInfoToList"]}, {}, {}),
        ({}, {}, {"habits": Habits(needs_seeds=True)}),
        ({"num_envs": 2}, {"wrappers": NO_CHANGE}, {}),
        ({"in_processes": True}, {}, {}),
        ({"in_processes": True, "shared_memory": False}, {}, {}),
    ],
)
def test_training_sees_exactly_what_it_sees_of_single_copies(mode, args, keys, how):
    expected = course(config("cartpole", keys), **how)
    assert {episode.length < how.get("step_limit", 20) for episode in expected[1]} == {True, False}  # both ends
    assert course(config("cartpoles", keys, mode=mode, **args), **how) == expected


@pytest.mark.parametrize("mode", MODES)
def test_every_reset_gets_the_options(mode):
    seen, episodes = course(config("cartpoles", {"reset_options": {"low": 0.01, "high": 0.01}}, mode=mode))
    starts = [row for rows, _, *ends, _ in seen[1:] for row, *end in zip(rows, *ends, strict=True) if any(end)]
    np.testing.assert_allclose(starts, np.full((len(episodes), 4), 0.01))


class Pushing:
    """Makes the pole fall, at a time that depends on where it began."""

    def begin(self, *_):
        pass

    def step(self, observation, *_):
        return np.float32(observation[0][:, 2:3] < 0)


def score(env):
    run = RunConfig(steps=1, env=env, core="none", train={"num_envs": 4}, evaluation={"episodes": 12})
    return play(Pushing(), RunSpec(arch="a", env="e", phase="test", trial=0, seed=0, config=run)).score


@pytest.mark.parametrize("mode", MODES)
def test_a_policy_scores_the_same_as_on_single_copies(mode):
    assert 8 < score(config("cartpoles", mode=mode)) == score(config("cartpole")) < 12


def test_the_checks_find_what_they_find_in_a_single_copy():
    single, vector = config("cartpole"), config("cartpoles", mode="SameStep")
    assert describe_env(vector) == describe_env(single)
    assert observe(vector).model_dump(exclude={"fingerprint"}) == observe(single).model_dump(exclude={"fingerprint"})


def test_rows_that_differ_are_all_played():
    _, episodes = course(config("three_limits"), copies=4)
    assert {(episode.copy, episode.length) for episode in episodes} == {(0, 1), (1, 2), (2, 3), (3, 1)}


@pytest.mark.parametrize(
    "args", [{"outside": ["RecordEpisodeStatistics", "ClipReward"]}, {"wrapper": "RecordEpisodeStatistics"}]
)
def test_reported_returns_are_the_scores(args):
    _, episodes = course(config("cartpoles", mode="NextStep", **{"outside": ["ClipReward"]} | args))
    assert episodes and all(each.is_reported and each.raw_return == each.length for each in episodes)


@pytest.mark.parametrize(
    "args",
    [
        {"outside": ["NormalizeReward"]},
        {"wrapper": "NormalizeReward"},
        {"wrapper": "NormalizeReward", "in_processes": True},
    ],
)
def test_a_normalizer_is_found_around_the_vector_and_inside_it(args):
    assert inspect_env(config("cartpoles", mode="NextStep", **args)).normalizers == ("NormalizeReward",)


def test_a_factory_of_one_copy_keeps_its_own_num_envs():
    assert describe_env(config("sized_otherwise")).time_limit == 5


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (config("Counters", mode=None), r"does not say when it resets\. Set its metadata\['autoreset_mode'\]"),
        (config("Counters", mode="SameStep", tells_final=False), r"a time limit needs info\['final_obs'\]"),
        (config("cartpoles", mode="Disabled", outside=["RecordEpisodeStatistics", "ClipReward"]), "miscounts"),
        (config("one_object"), "hands out the same environment"),
        (config("needs_a_rank"), "The function that vector_envs.py:needs_a_rank returned: missing .* 'rank'"),
    ],
)
def test_what_cannot_be_scored_rightly_is_refused(env, message):
    with pytest.raises(ValueError, match=message):
        course(env)
