"""`memsweep compare`, through real workers and Ray."""

import subprocess
import sys

import pandas as pd
import pytest

import analysis
from sweeps.cli import main
from sweeps.space import load_space

pytestmark = pytest.mark.usefixtures("one_probe")

ENVS = '''
import gymnasium as gym
import numpy as np

class Cue(gym.Env):
    """See a bit, then name it, for 1,000."""
    observation_space, action_space = gym.spaces.Box(0, 500, (2,)), gym.spaces.Discrete(2)

    def __init__(self, show=False, fault=None):
        self.show, self.fault = show, fault

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.bit, self.asked = int(self.np_random.integers(2)), False
        return np.array([500 * self.bit, 0], np.float32), {}

    def step(self, action):
        ended, self.asked = self.asked and self.fault != "endless", True
        observation = np.array([500 * self.bit * self.show, 500] + [0] * (self.fault == "shape"), np.float32)
        return observation, 1000.0 * (ended and action == self.bit), ended, False, {}
'''
SCRIPT = """
import sweeps
small = ["test.seeds=3", "search.trials=1", "train.num_envs=8", "train.rollout_length=32", "train.lr=0.01"]
options = {"steps": "8k", "minutes": 0.1, "cpus": 1, "out": "out"}
result = sweeps.compare(Cue, ["gru"], full_state={"show": True}, overrides=small, **options)
print("ended with", result.exit_code, result.report)
"""


@pytest.fixture
def here(tmp_path, monkeypatch):
    (tmp_path / "envs.py").write_text(ENVS)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_a_script_without_a_guard_compares_its_own_class_and_resumes(here, capsys):
    (here / "script.py").write_text(ENVS + SCRIPT)

    def run():
        ended = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, check=True)
        assert "XLA" not in ended.stderr
        return ended.stdout

    printed = run()
    assert printed.index("Plan: no search trials") < printed.index("would do") < printed.index("9 of 9 runs to do")
    assert "The task needs memory" in printed and printed.endswith("ended with 0 out/report/index.html\n")

    scores = pd.read_csv(here / "out/report/scores.csv", keep_default_na=False).set_index("arch")
    assert list(scores.index) == ["none", "gru"] and scores.diagnosis["none"] == ""
    assert scores.random["gru"] == pytest.approx(500, abs=75) and scores["mean"]["none"] < 650
    assert scores["mean"]["gru"] > 900 and scores.ceiling["gru"] > 900
    # Two inputs to 64, and 64 to two logits and a value: once to act, and three times in each of 4 epochs.
    assert scores.flops_per_step["none"] == 2 * (2 * 64 + 64 * 3) * 13
    assert dict(scores.shortcuts) == {"none": "", "gru": "gru_gradient"}
    assert analysis.load(here / "out").curves.entropy.notna().all()

    assert "0 of 9 runs to do" in (again := run()) and "Timing" not in again
    assert main(["best", "out"]) == 0
    for space in ("out/space.yaml", "out", "out/best.yaml"):
        configs = {cell.arch: cell.config({}) for cell in load_space(space).cells}
        assert configs["gru"].train.normalize_reward and configs["gru"].steps == 8000
    assert main(["compare", "envs.py:Cue", "--out", "out"]) == 2
    assert "Choose another --out, or run: memsweep resume out" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["broken.py:Cue"], "No module named 'no_such_package'"),
        (["envs.py:Cue", "--env-arg", "fault=shape"], "has the shape (3,), but its space says (2,). Mend"),
        (["envs.py:Cue", "--env-arg", "fault=endless"], "--set 'envs.Cue.wrappers=[{id: TimeLimit"),
        (["envs.py:Cue", "--env-arg", "fault"], "Write KEY=VALUE"),
        (["envs.py:Cue", "--full-state", "true"], "Only a task takes `true`"),
        (["envs.py:Cue", "--minutes", "0"], "--minutes must be a number above 0"),
    ],
)
def test_bad_input_gets_the_next_step_and_writes_nothing(here, capsys, arguments, words):
    (here / "broken.py").write_text("import no_such_package")
    assert main(["compare", *arguments, "--archs", "none"]) == 2
    assert words in capsys.readouterr().err and not (here / "results").exists()
