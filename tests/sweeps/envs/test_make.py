import subprocess
import sys

import numpy as np
import pytest

from sweeps.envs.make import describe_env, make_env
from sweeps.envs.tasks import compiled_task
from sweeps.envs.vector import make_vector_env
from sweeps.spec import EnvConfig

SHIFT, DOUBLED = {"id": "user_envs.py:Shift", "args": {"by": 10}}, {"id": "user_envs.py:Doubled"}


def test_popgym_needs_no_import_and_nothing_loads_tensorflow_or_ray():
    script = """
import sys
import sweeps.engines.evaluation, sweeps.engines.rllib.trainer
from sweeps.envs.make import EnvConfig, describe_env
print(describe_env(EnvConfig(id="popgym-RepeatFirstEasy-v0")).score_range, {"tensorflow", "ray"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "(-1.0, 1.0) set()"


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ({"id": "tmase"}, "Did you mean 'tmaze'"),
        ({"id": "popgym-RepeatFirstEasy"}, "Did you mean 'popgym-RepeatFirstEasy-v0'"),
        ({"id": "RepeatFirstEasy-v0"}, "Did you mean 'popgym-RepeatFirstEasy-v0'"),
        ({"id": "tmaze", "args": {"lenght": 3}}, "Did you mean 'length'"),
        ({"id": "tmaze", "args": {"length": 0}}, "length: .* greater than or equal to 1"),
        ({"id": "repeat_previous", "args": {"delay": 51}}, "delay 51 must be below length 51"),
        ({"id": "Pendulum-v1", "args": {"gg": 3}}, "Did you mean 'g'"),
        ({"id": "user_envs.py:Counter", "args": {"limt": 3}}, "Did you mean 'limit'"),
        ({"id": "user_envs.py:Countr"}, "Did you mean 'Counter'"),
        ({"id": "user_envs.py:not_an_env"}, "returned a str"),
        ({"id": "tmaze", "wrappers": [{"id": "user_envs.py:Shift"}]}, "missing a required argument: 'by'"),
        ({"id": "tmaze", "wrappers": [{"id": "TimeLimt"}]}, "Did you mean 'TimeLimit'"),
        ({"id": "tmaze", "info_metrics": ["success"]}, "empty info"),
        ({"id": "tmaze", "test_args": {"lenght": 3}}, "test_args: .*Did you mean 'length'"),
        ({"id": "memory_chain", "test_args": {"bits": 3}}, "test_args change the observation"),
        ({"id": "MiniGrid-MemoryS7-v0"}, "'mission'.*obs_keys"),
    ],
)
def test_mistakes_are_explained(env, message):
    with pytest.raises(ValueError, match=message):
        describe_env(EnvConfig(**env))


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        ({"id": "repeat_after_me", "args": {"length": 7}}, (-7, 7)),
        ({"id": "memsweep/tmaze-v0"}, (0, 1)),
        ({"id": "popgym-VelocityOnlyCartpoleEasy-v0"}, (0, 1)),
        ({"id": "popgym-AutoencodeEasy-v0", "wrappers": [{"id": "popgym.wrappers:PreviousAction"}]}, (-1, 1)),
        ({"id": "tmaze", "wrappers": [SHIFT]}, (0, 1)),
        ({"id": "tmaze", "wrappers": [DOUBLED, SHIFT]}, None),
        ({"id": "MiniGrid-MemoryS7-v0", "obs_keys": ["image"]}, (0, 1)),
        ({"id": "CartPole-v1"}, None),
    ],
)
def test_a_score_range_is_claimed_only_where_it_is_known(env, expected):
    assert describe_env(EnvConfig(**env)).score_range == expected


def test_a_task_reports_its_dependency():
    facts = describe_env(EnvConfig(id="repeat_previous", args={"delay": 9}))
    assert (facts.dependency, facts.delay_key) == (9, "delay")


def test_wrappers_apply_in_order_and_take_a_task_off_the_compiled_path():
    stack = {"id": "FrameStackObservation", "args": {"stack_size": 2, "padding_type": "zero"}}
    env = make_env(EnvConfig(id="user_envs.py:UserCounter-v0", wrappers=[SHIFT, stack]))
    assert env.reset()[0].tolist() == [[0], [10]]
    assert compiled_task(EnvConfig(id="tmaze")) and not compiled_task(EnvConfig(id="tmaze", wrappers=[SHIFT]))


def test_minigrid_gives_byte_images():
    envs = make_vector_env(EnvConfig(id="MiniGrid-MemoryS7-v0", obs_keys=["image", "direction"]), 2)
    envs.reset(0)
    vector, image = envs.step(np.zeros((2, 1), np.float32)).observation
    assert (vector.tolist(), image.shape, image.dtype) == ([[3], [3]], (2, 7, 7, 3), np.uint8)


@pytest.mark.parametrize(("env_id", "limit"), [("old_envs.py:Walk", 2), ("old_envs.py:OldWalk-v0", 3)])
def test_old_gym_environments_are_seeded_and_tell_a_time_limit_from_an_end(env_id, limit):
    env = make_env(EnvConfig(id=env_id))
    starts = [env.reset(seed=seed)[0] for seed in (1, 2, 1)]
    assert starts[0]["place"][0] == starts[2]["place"][0] != starts[1]["place"][0]
    assert env.observation_space.contains(starts[0])
    assert [env.step([0, 2])[1:4] for _ in range(limit)] == [(2, False, False)] * (limit - 1) + [(2, False, True)]
    env.reset()
    assert env.step([1, 0])[1:4] == (0, True, False)


def test_gyms_own_ids():
    env = make_env(EnvConfig(id="gym:CartPole-v0"))
    assert env.unwrapped.env.__module__.startswith("gym.")
    assert env.reset(seed=3)[0].tolist() == env.reset(seed=3)[0].tolist()
    assert env.step(0)[1:4] == (1, False, False)
