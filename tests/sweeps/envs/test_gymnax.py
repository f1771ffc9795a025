import re
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest

from archs import load_policy
from sweeps.engines import start
from sweeps.engines.fused.task_evaluation import play_task
from sweeps.envs.make import describe_env, make_env
from sweeps.envs.tasks import compiled_task
from sweeps.envs.vector import Episode, make_vector_env
from sweeps.search.options import LaunchOptions
from sweeps.space import load_space
from sweeps.spec import EnvConfig, RunConfig, RunSpec

CHAIN = "gymnax:MemoryChain-bsuite"
COUNTER = {"id": f"{Path(__file__).parent}/gymnax_envs.py:Counter", "action_mask": "allowed"}


def spec(env, seed=0):
    train = {"num_envs": 4, "rollout_length": 8, "max_seq_len": 4, "num_minibatches": 1, "num_epochs": 1}
    config = RunConfig(steps=128, env=env, core="none", train=train, evaluation={"episodes": 8})
    return RunSpec(arch="a", env="e", phase="test", trial=0, seed=seed, config=config)


@pytest.mark.parametrize("name", ["Counter", "logged", "Logged-v0"])
def test_episodes_end_where_they_were_worked_out_to(name):
    env = EnvConfig(id=f"gymnax_envs.py:{name}", args={"cards": 1, "pay": 2}, action_mask="allowed")
    assert compiled_task(env)
    envs = make_vector_env(env, 3)
    assert envs.reset(0)[0].tolist() == [[0, 0, 1, 1, 0]] * 3
    steps = [envs.step(np.float32(row)[:, None]) for row in ([0, 1, 0], [0, 0, 0], [0, 0, 1])]
    assert [step.observation[0][:, 0].tolist() for step in steps] == [[1, 0, 1], [2, 1, 2], [0, 2, 0]]
    last = steps[-1]
    assert (last.terminated.tolist(), last.truncated.tolist()) == ([False, False, True], [True, False, False])
    assert last.final_observation[0][0, 0] == 3
    assert envs.finished_episodes() == [Episode(1, 2, 1, {}), Episode(0, 12, 3, {}), Episode(2, 12, 3, {})]


def test_a_continuous_action_moves_gymnaxs_pendulum_as_it_does_gymnasiums():
    ours, theirs = make_env(EnvConfig(id="gymnax:Pendulum-v1")), gymnasium.make("Pendulum-v1").unwrapped
    cos, sin, speed = ours.reset(seed=0)[0]
    theirs.state = np.array([np.arctan2(sin, cos), speed])
    for torque in np.float32([[2], [-0.5], [1.25]]):
        np.testing.assert_allclose(np.hstack(ours.step(torque)[:2]), np.hstack(theirs.step(torque)[:2]), atol=1e-4)


def test_a_pack_trains_resumes_and_scores_as_on_the_host(on_jax, tmp_path):
    specs = [spec(COUNTER, seed) for seed in (0, 1)]
    first, second = on_jax("train_pack", specs, 2)
    assert max(record.replay_error for record in first["records"]) < 1e-4
    assert first["weights"] != second["weights"] and min(first["end"].score, second["end"].score) >= 1
    halves = on_jax("train_pack", specs[::-1], 2, None, 2)
    resumed = on_jax("train_pack", specs[::-1], 2, [half["checkpoint"] for half in halves])
    assert [run["weights"] for run in resumed] == [second["weights"], first["weights"]]
    for name, data in first["files"].items():
        (tmp_path / name).write_bytes(data)
    assert play_task([load_policy(tmp_path)], specs[:1])[0].score == first["end"].score  # here, on TensorFlow


def test_tensorflow_does_not_train_it():
    with pytest.raises(ValueError, match="trains on JAX alone"):
        start(spec(COUNTER))


def test_the_documented_space_picks_jax_by_itself(tmp_path):
    page = (Path(__file__).parents[3] / "docs/environments.md").read_text(encoding="utf-8")
    (tmp_path / "space.yaml").write_text(re.search(r"## gymnax.*?```yaml\n(.*?)```", page, re.DOTALL)[1])
    space = load_space(tmp_path / "space.yaml")
    (cell,) = space.cells
    assert (LaunchOptions().for_space(space).backend, cell.is_compiled, space.warnings) == ("jax", True, [])
    assert (cell.random_play.episode_length, cell.inspection.score_range) == (6, (-1, 1))
    assert cell.inspection.trained_args == {"memory_length": 5}  # gymnax's default
    assert abs(cell.random_play.mean_return) < 0.2 and cell.random_play.return_deviation > 0.95


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ({"id": "gymnax:MemoryChain"}, "gymnax has no environment 'MemoryChain'. Did you mean 'MemoryChain-bsuite'"),
        ({"id": CHAIN, "args": {"length": 3}}, "no argument 'length'. It takes: num_bits, .*'memory_length'"),
        ({"id": CHAIN, "args": {"memory_length": 2.5}}, "memory_length must be of the type int, not 2.5"),
        ({"id": CHAIN, "test_args": {"num_bits": 2}}, "test_args change the observation or action space"),
        ({"id": "gymnax_envs.py:logged", "args": {"card": 2}}, "no argument 'card'.*Did you mean 'cards'"),
    ],
)
def test_mistakes_are_named(env, message):
    with pytest.raises(ValueError, match=message):
        describe_env(EnvConfig(**env))


def test_without_the_extra_the_message_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "gymnax", None)
    with pytest.raises(ValueError, match=r"pip install '\.\[gymnax\]'"):
        describe_env(EnvConfig(id=CHAIN))
