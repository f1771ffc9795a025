"""`memsweep compare`, through real workers and Ray."""

import re
import subprocess
import sys
from contextlib import closing

import pandas as pd
import pytest

import analysis
from archs.registry import CORE_NAMES
from sweeps.cli import main
from sweeps.comparing.plan import planned_space
from sweeps.comparing.request import draft_document
from sweeps.space import Probe, load_space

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
small = ["search.repeats=1", "test.seeds=3", "search.trials=1", "screen.seeds=1", "archs.gru.size=16"]
small += ["train.num_envs=8", "train.rollout_length=32", "train.lr=0.01"]
options = {"steps": "8k", "minutes": 30, "cpus": 1, "out": "out"}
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
    assert "3 cells, a screen and then fresh searches within 30 min" in printed and "For gru, a size of 16" in printed
    assert re.search(r"keeps 1\d numbers in its memory and acts in [\d.]+ ms", printed)
    assert "The task needs memory" in printed and printed.endswith("ended with 0 out/report/index.html\n")

    scores = pd.read_csv(here / "out/report/scores.csv", keep_default_na=False).set_index("arch")
    assert list(scores.index) == ["none", "gru"] and scores.diagnosis["none"] == ""
    assert scores.random["gru"] == pytest.approx(500, abs=75) and scores["mean"]["none"] < 650
    assert scores["mean"]["gru"] > 900 and scores.ceiling["gru"] > 900
    # Two inputs to 64, and 64 to two logits and a value: once to act, and three times in each of 4 epochs.
    assert scores.flops_per_step["none"] == 2 * (2 * 64 + 64 * 3) * 13
    assert dict(scores.shortcuts) == {"none": "", "gru": "gru_gradient"}
    assert analysis.load(here / "out").curves.entropy.notna().all()

    assert "0 of 9 runs to do" in run()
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
        (["envs.py:Cue", "--minutes", "0.1"], "The least that would do is about --minutes"),
        (["envs.py:Cue", "--minutes", "0"], "--minutes must be a number above 0"),
    ],
)
def test_bad_input_gets_the_next_step_and_writes_nothing(here, capsys, arguments, words):
    (here / "broken.py").write_text("import no_such_package")
    assert main(["compare", *arguments, "--archs", "none"]) == 2
    assert words in capsys.readouterr().err and not (here / "results").exists()


def test_the_plan_screens_what_is_left_open_and_bounds_evaluation(here):
    draft = draft_document(["envs.py:Cue", "visual_match"], ["lstm", "gtrxl"], None, {}, None) | {"minutes": 10}
    with closing(Probe(here)) as probe:
        cells = {cell.key: cell for cell in planned_space(draft, ["archs.gtrxl.size=24"], probe).cells}
    assert cells["lstm", "Cue"].ladders == {"size": [16, 32, 64, 128], "max_seq_len": [8, 16, 32]}
    on_images = cells["gtrxl", "visual_match"].ladders
    assert list(on_images) == ["memory_length", "num_heads", "max_seq_len", "conv_filters"]
    assert [filters[0][0] for filters in on_images["conv_filters"]] == [8, 16, 32] and not cells["none", "Cue"].ladders
    limits = {env: cell.config(cell.typical_draw).evaluation.max_episode_steps for (_, env), cell in cells.items()}
    assert limits == {"Cue": 2000, "visual_match": 100_000}  # only the second has a time limit
    assert list(draft_document(["tmaze"], ["all"], None, {}, None)["archs"]) == list(CORE_NAMES)
