"""Real commands on folders that are moved, edited, received from someone else, or full of a user's own files."""

import json
import shlex
import shutil
from pathlib import Path

import pytest

import analysis
import archs
from analysis.store import locked, reading, writing
from sweeps.cli import main
from sweeps.space import load_space

pytestmark = pytest.mark.usefixtures("one_probe")

ROOM = """
import json, pathlib, gymnasium
class Room(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)
    def __init__(self, rounds=1):
        self.prize = rounds * json.loads((pathlib.Path(__file__).parent / "level.json").read_text())
    def reset(self, *, seed=None, options=None):
        return 0, {}
    def step(self, action):
        return 0, 0.5 * self.prize, True, False, {}
"""
SPACE = """
preset: null
steps: 16
envs: [{id: "room.py:Room", name: room, test_args: {rounds: {grid: [2, 4]}}}]
train: {num_envs: 4, rollout_length: 8, max_seq_len: 4, num_minibatches: 1, num_epochs: 1}
archs: [none]
test: {seeds: 1, episodes: 4}
"""


@pytest.fixture(scope="module")
def trained(tmp_path_factory, sweep_in_this_process):
    folder = tmp_path_factory.mktemp("project")
    for name, text in {"room.py": ROOM, "level.json": "3", "space.yaml": SPACE}.items():
        (folder / name).write_text(text)
    mine = folder / "out/tensorboard/2026/ppo/seed-r1/events.out.tfevents.1.laptop"
    mine.parent.mkdir(parents=True)
    mine.write_text("mine")
    sweep_in_this_process(load_space(folder / "space.yaml"), folder / "out")
    assert mine.read_text() == "mine"
    return folder


@pytest.fixture
def project(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "copied")


def policy_of(results):
    return str(next(results.glob("policies/*")))


def test_a_grid_of_test_args_is_played_at_each_value_and_warnings_reach_the_report(project):
    results = analysis.load(project / "out")
    assert list(results.runs.score) == [1.5]
    assert dict(zip(results.evaluations.label, results.evaluations.score, strict=True)) == {
        "rounds=2": 3,
        "rounds=4": 6,
    }
    assert main(["report", str(project / "out")]) == 0
    assert "16 steps are less than one rollout" in (project / "out/report/report.md").read_text()


def test_a_policy_and_its_winners_keep_their_code_and_no_absolute_path(trained, project, capsys):
    (project / "room.py").write_text(ROOM.replace("0.5", "5"))
    assert main(["best", str(project / "out")]) == 0
    for path in (project / "out/best.yaml", Path(policy_of(project / "out"), "origin.json")):
        assert str(trained.parent) not in path.read_text()
    assert load_space(project / "out/best.yaml").cells[0].random_play.mean_return == 1.5
    capsys.readouterr()
    for flags, score in (([], 1.5), (["--code", str(project), "--accept-code-change"], 15)):
        assert main(["evaluate", policy_of(project / "out"), "--json", *flags]) == 0
        assert json.loads(capsys.readouterr().out)["score"] == score


def test_an_edited_level_is_noticed(project, capsys):
    (project / "level.json").write_text("7")
    out = str(project / "out")
    for command in (
        ["resume", out, "--dry-run"],
        ["evaluate", policy_of(project / "out")],
        ["place", "gru", "--among", out],
    ):
        assert main(command) == 2
        assert "behaviour of room" in capsys.readouterr().err
    assert main(["resume", out, "--accept-code-change"]) == 0
    assert "the behaviour of room changed during the sweep" in (project / "out/report/report.md").read_text()


def test_a_received_folder_runs_its_code_only_by_the_printed_command(project, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another_user"))
    for command in (["evaluate", policy_of(project / "out")], ["resume", str(project / "out"), "--dry-run"]):
        assert main(command) == 2
        assert "room.py:Room" in (refusal := capsys.readouterr().err)
    archs.load_policy(policy_of(project / "out"))  # which needs no environment
    assert main(shlex.split(refusal.partition("run: memsweep")[2])) == 0
    assert main(["evaluate", policy_of(project / "out")]) == 0


@pytest.mark.parametrize(
    ("env", "train", "code"),
    [
        ({"id": "popgym-RepeatFirstEasy-v0", "wrappers": [{"id": "popgym.wrappers:PreviousAction"}]}, {}, 0),
        ({"id": "popgym:popgym-RepeatFirstEasy-v0"}, {}, 0),
        ({"id": "pathlib:Path"}, {}, 2),
        ({"id": "CartPole-v1", "wrappers": [{"id": "gymnasium.wrappers.common:deepcopy"}]}, {}, 2),
        ({"id": "CartPole-v1"}, {"rllib_config": {"callbacks_class": "pathlib.Path"}}, 2),
    ],
)
def test_only_registered_ids_and_installed_wrappers_need_no_word(tmp_path, monkeypatch, capsys, env, train, code):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another_user"))
    with writing(tmp_path) as store:
        space = {"envs": [env], "archs": {"none": {}}, "train": train}
        store.set_meta(plans=[], space=space, space_folder=".", code={}, quick=False)
    assert main(["resume", str(tmp_path), "--dry-run"]) == code
    assert ("have not run on this machine" in capsys.readouterr().err) == bool(code)


def test_a_stored_space_cannot_point_at_other_code(project, tmp_path):
    (tmp_path / "room.py").write_text("raise SystemExit('not the code that was trusted')")
    with writing(project / "out") as store:
        store.set_meta(space=store.meta()["space"] | {"root": str(tmp_path)})
    assert load_space(project / "out").user_files["room.py"] == ROOM.encode()


def test_resume_keeps_the_way_of_training(project):
    def options(*flags):
        assert main(["resume", str(project / "out"), *flags]) == 0
        with reading(project / "out") as store:
            return [store.meta()["options"][key] for key in ("plain", "pack")]

    assert options("--plain", "--pack", "2") == [True, 2]
    assert options("--no-plain") == [False, 2]


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("optuna.log", "run --space gtrxl_vs_lstm --out {mine}"),
        ("logs/sweep.log", "run --space {project}/out --out {mine}"),
        ("report/index.html", "run --space {project}/out --out {mine}"),
        ("store.sqlite", "run --space {project}/out --out {mine}"),
        ("scores.csv", "report {project}/out --out {mine}"),
        ("best.yaml", "best {project}/out --out {mine}/best.yaml"),
        ("steps.csv", "evaluate {policy} --trace {mine}/steps.csv"),
        ("space.yaml", "compare tmaze --out {mine}"),
        ("throughput.log", "throughput --archs lstm --out {mine}"),
    ],
)
def test_a_users_file_with_one_of_our_names_is_left_alone(project, tmp_path, capsys, name, command):
    (path := tmp_path / "mine" / name).parent.mkdir(parents=True)
    path.write_text("mine")
    assert main(command.format(mine=tmp_path / "mine", project=project, policy=policy_of(project / "out")).split()) == 2
    assert path.read_text() == "mine" and name in capsys.readouterr().err


def test_a_second_compare_writes_no_plan_while_the_first_holds_the_folder(tmp_path, capsys):
    with locked(tmp_path):
        assert main(["compare", "tmaze", "--archs", "gru", "--out", str(tmp_path)]) == 2
    assert "Another command" in capsys.readouterr().err and not (tmp_path / "space.yaml").exists()
