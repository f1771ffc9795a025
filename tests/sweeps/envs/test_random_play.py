"""Random play, and the built-in tasks' full states, against scores worked out by hand."""

import numpy as np
import pytest
from gymnasium import spaces

from archs.interface import Interface
from sweeps.envs.random_play import play_randomly, random_actions
from sweeps.envs.tasks import TASKS
from sweeps.envs.vector import make_vector_env
from sweeps.spec import EnvConfig


@pytest.mark.parametrize("wrappers", [[], [{"id": "TimeLimit", "args": {"max_episode_steps": 99}}]])
def test_a_random_suit_is_right_one_time_in_four(wrappers):
    play = play_randomly(EnvConfig(id="repeat_first", args={"length": 12}, wrappers=wrappers), 1000, seconds=60)
    assert (play.episode_length, play.ever_ends, play.observation_size) == (12, True, None)
    assert play.return_deviation == pytest.approx(2 * (0.25 * 0.75 / 12) ** 0.5, rel=0.15)
    assert play.mean_return == pytest.approx(-0.5, abs=3 * 0.25 / play.episodes**0.5)


def test_random_actions_are_uniform_over_what_the_mask_allows():
    observed = spaces.Dict(x=spaces.Discrete(2), mask=spaces.MultiBinary(5))
    interface = Interface.of(observed, spaces.MultiDiscrete([3, 2]), action_mask="mask")
    observation = interface.pack([{"x": 0, "mask": [1, 0, 1, 0, 1]}] * 4000)
    first, second = random_actions(interface, observation, np.random.default_rng(0)).T
    assert np.bincount(first.astype(int)) / 4000 == pytest.approx([0.5, 0, 0.5], abs=0.03) and set(second) == {1}


RULES = {
    "repeat_previous": (lambda x: x.argmax(axis=1), 1),
    "repeat_first": (lambda x: x.argmax(axis=1), 1),
    "repeat_after_me": (lambda x: x[:, 0] > 0, 100),
    "memory_chain": (lambda x: x[:, 1:].sum(axis=1) > 0, 1),
    "tmaze": (lambda x: x[:, 2] * (1 + (x[:, 0] > 0)), 1),
    "passive_tmaze": (lambda x: x[:, 0] * (2 - x[:, 2]), 1),
    "active_tmaze": (lambda x: x[:, 0] * (2 - x[:, 2]), 1),
    "bakker_tmaze": (lambda x: np.where(x[:, 2], x[:, 0], 2), 4),
    "autoencode": (lambda x: x.argmax(axis=1), 1),
    "count_recall": (lambda x: x.argmax(axis=1), 1),
    "bandit": (lambda x: x.argmax(axis=1), 8),  # the best of 5 arms pays 5 times in 6
    "cue_corridor": (lambda x: x[:, 1] > 0, 1),
    "visual_match": (lambda x: (x[:, :3].argmax(axis=1) - x[:, 3:].argmax(axis=1)) % 3, 1),
    "stateless_cartpole": (lambda x: x @ [0.1, 0.3, 3, 1] > 0, 200),
    "stateless_pendulum": (
        lambda x: np.where(
            x[:, 0] > 0.85, -5 * x[:, 1] - 8 * x[:, 2], np.sign(x[:, 2] * (14 - 15 * x[:, 0] - 32 * x[:, 2] ** 2))
        ),
        -450,
    ),
}


@pytest.mark.parametrize("task", TASKS)
def test_with_the_full_state_a_rule_without_memory_solves_each_task(task):
    (rule, least), vector = RULES[task], make_vector_env(EnvConfig(id=task, args={"full_state": True}), 16)
    (seen,) = vector.reset(0)
    for _ in range(200):
        (seen,) = vector.step(rule(seen).astype(np.float32)[:, None]).observation
    assert np.mean([episode.raw_return for episode in vector.finished_episodes()]) >= least - 1e-5
