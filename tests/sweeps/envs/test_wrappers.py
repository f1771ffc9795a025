"""The wrappers that hide part of an observation, beside the bare environment."""

import numpy as np
import pytest

from sweeps.envs.make import describe_env, make_env
from sweeps.spec import EnvConfig


def config(env_id, wrapper=None, **args):
    return EnvConfig(id=env_id, wrappers=[{"id": wrapper, "args": args}] if wrapper else [])


def observations(env_config, steps=150):
    env = make_env(env_config)
    env.action_space.seed(0)
    seen = [env.reset(seed=0)[0]]
    for _ in range(steps):
        observation, _, terminated, truncated, _ = env.step(env.action_space.sample())
        seen.append(env.reset()[0] if terminated or truncated else observation)
    assert all(map(env.observation_space.contains, seen))
    return np.array(seen)


BARE = observations(config("Pendulum-v1"))


def test_hiding_leaves_the_other_values():
    np.testing.assert_array_equal(observations(config("Pendulum-v1", "HideObservation", indices=[2])), BARE[:, :2])


def test_noise_has_its_deviation_and_follows_the_seed():
    noisy = config("Pendulum-v1", "NoisyObservation", deviation=[0, 0.1, 2])
    assert (observations(noisy) - BARE).std(0) == pytest.approx([0, 0.1, 2], rel=0.2)
    np.testing.assert_array_equal(observations(noisy), observations(noisy))


def test_dropped_frames_are_zeros_and_the_others_whole():
    seen = observations(config("Pendulum-v1", "DropObservation", probability=0.3))
    kept = seen.any(axis=1)
    assert kept.mean() == pytest.approx(0.7, abs=0.12) and np.array_equal(seen[kept], BARE[kept])


def test_a_delay_shows_earlier_observations():
    seen = observations(config("Pendulum-v1", "DelayObservation", delay=2))
    assert not seen[:2].any() and np.array_equal(seen[2:], BARE[:-2])


@pytest.mark.parametrize("env_id", ["repeat_first", "autoencode", "visual_match"])
@pytest.mark.parametrize(
    ("wrapper", "args"),
    [
        ("HideObservation", {"indices": 1}),
        ("NoisyObservation", {"deviation": 3}),
        ("DropObservation", {"probability": 1}),
    ],
)
def test_any_space_is_taken_and_keeps_its_range_and_its_images(env_id, wrapper, args):
    wrapped, bare = describe_env(config(env_id, wrapper, **args)), describe_env(config(env_id))
    assert wrapped.score_range == bare.score_range
    assert len(wrapped.interface.image_fields) == len(bare.interface.image_fields)
    assert observations(config(env_id, wrapper, **args), 10).any() == (wrapper != "DropObservation")


@pytest.mark.parametrize(
    ("wrapper", "args", "words"),
    [
        ("HideObservation", {"indices": [3]}, "from 0 to 2"),
        ("HideObservation", {"indices": [0, 1, 2]}, "that leave a value"),
        ("NoisyObservation", {"deviation": [1, 2]}, "one for each value"),
        ("NoisyObservation", {"deviation": "much"}, "0 or more"),
        ("DropObservation", {"probability": 50}, "from 0 to 1"),
        ("DropObservations", {}, "Did you mean 'DropObservation'"),
    ],
)
def test_bad_arguments_are_refused(wrapper, args, words):
    with pytest.raises(ValueError, match=words):
        make_env(config("Pendulum-v1", wrapper, **args))
