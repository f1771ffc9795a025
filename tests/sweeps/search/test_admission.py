"""What is refused before anything is written."""

import pytest

from sweeps.cli import main

pytestmark = pytest.mark.usefixtures("one_probe")

SHARED = """
import gymnasium
ONLY_ONE = gymnasium.make("CartPole-v1")
def make():
    return gymnasium.wrappers.TimeLimit(ONLY_ONE, 9)
"""


@pytest.fixture
def refused(tmp_path, capsys):
    def run(*overrides):
        (tmp_path / "s.yaml").write_text("{envs: [repeat_previous], archs: {lstm: {}}}")
        options = ["--space", str(tmp_path / "s.yaml"), "--out", str(tmp_path / "out"), "--dry-run"]
        assert main(["run", *options, "--set", *overrides]) == 2
        assert not (tmp_path / "out").exists()
        return capsys.readouterr().err

    return run


@pytest.fixture(autouse=True)
def eight_gigabytes(monkeypatch):
    monkeypatch.setattr("sweeps.machine.usable_memory", lambda: 8 * 10**9)


@pytest.mark.parametrize(
    ("override", "key"),
    [
        ("train.num_envs=1M", "train.num_envs"),
        ("train.num_envs={choice: [8, 1M]}", "train.num_envs"),
        ("train.rollout_length=32M", "train.rollout_length"),
        ("test.episodes=1e10", "test.episodes"),
        ("archs.lstm.size=8192", "archs.lstm.size"),
        ("model.fcnet_hiddens=[60000, 60000]", "model.fcnet_hiddens"),
    ],
)
def test_a_run_that_cannot_fit_names_the_key_to_lower(refused, override, key):
    message = refused(override)
    assert f"s.yaml (--set): {key}: " in message and "GB of memory" in message


def test_a_factory_that_hands_out_one_object(refused, tmp_path):
    (tmp_path / "one.py").write_text(SHARED)
    assert "envs.0.id: one.py:make hands out the same environment" in refused("envs=[{id: 'one.py:make'}]")


def test_gymnasiums_normalizers_point_to_our_options(refused):
    message = refused("envs=[{id: CartPole-v1, wrappers: [NormalizeObservation, NormalizeReward]}]")
    assert "train.normalize_obs: true and train.normalize_reward: true" in message
