import os
import subprocess
import sys
from contextlib import closing

import pytest

from sweeps.space import Probe, load_space

ENV = """\
import gymnasium
import maze_helper


def make(fail=False):
    print("chatter")
    if fail:
        raise RuntimeError("no licence")
    return gymnasium.make("CartPole-v1")


def later():
    from maze_parts import walls
"""
CORE = """\
from archs.cores.gru import GRU


class Mine(GRU):
    class Options(GRU.Options):
        flavour: float = 0.5
"""
PICKY_CORE = f"""\
from pydantic import field_validator
{CORE}
        @field_validator("flavour")
        @classmethod
        def _mild(cls, flavour, info):
            raise ValueError(f"size {{info.data['size']}} is too small for this")
"""
CLEAN = """\
import sys

def wrap(env):
    assert not {"tensorflow", "keras", "jax"} & set(sys.modules)
    return env
"""
SLOW = """\
import sys, time

def asks():
    input()

def exits():
    sys.exit(3)

def hangs():
    print("waiting for a licence", flush=True)
    time.sleep(600)
"""


@pytest.fixture
def files(folder):
    (folder / "maze_parts").mkdir(exist_ok=True)
    contents = {
        "maze.py": ENV,
        "maze_helper.py": "",
        "maze_parts/__init__.py": "",
        "maze_parts/walls.py": "from . import doors",
        "maze_parts/doors.py": "",
        "mine.py": CORE,
        "levels.txt": "1",
    }
    for name, text in (contents | {"unused.py": ""}).items():
        (folder / name).write_text(text)
    return {name: text.encode() for name, text in contents.items()}


def test_a_users_core_and_environment_and_what_they_import(load, folder, files):
    space = load(f"""
        envs: [{{id: "{folder}/maze.py:make", name: maze}}]
        archs: {{mine: {{core: "mine:Mine", flavour: {{uniform: [0, 1]}}}}}}
        files: [levels.txt]
    """)
    [cell] = space.cells
    assert space.user_files == files
    assert cell.default_draw == {"flavour": 0.5}
    assert cell.config({"flavour": 0.25}).core_options == {"flavour": 0.25}
    assert cell.config({"flavour": 0.25}).env.id == "maze.py:make"


@pytest.mark.usefixtures("files")
@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("envs.0.args.fail=true", "RuntimeError: no licence. (maze.py, line 8)"),
        ("envs=mase.py:make", "Did you mean 'maze.py'?"),
        ("archs.mine.flavor=1", "Did you mean 'flavour'?"),
        ("archs.mine.core=maze.py:make", "not a subclass of archs.Core"),
        ("archs.x={engine: rllib, core: rllib, rllib_model: {custom_model: 'gone.py:M'}}", "There is no file gone.py"),
        ("files=[gone.txt]", "There is no file or folder"),
    ],
)
def test_mistakes_in_user_code(refusal, override, expected):
    assert expected in refusal("{envs: ['maze.py:make'], archs: {mine: {core: 'mine.py:Mine'}}}", override)


def test_the_probe_outlives_an_environment_that_ends_its_process(tmp_path):
    (tmp_path / "fatal.py").write_text("import os\n\ndef make():\n    os._exit(7)\n")
    with closing(Probe(tmp_path)) as probe:
        with pytest.raises(ValueError, match=r"ended its process.* exit code 7"):
            probe.ask("env_facts", env={"id": "fatal.py:make"})
        assert probe.ask("env_facts", env={"id": "repeat_previous"})["dependency"] == 3


def test_a_second_space_on_the_same_probe_runs_none_of_the_users_code_again(tmp_path):
    (tmp_path / "maze.py").write_text(ENV)
    (tmp_path / "maze_helper.py").touch()
    space = {"root": str(tmp_path), "envs": ["maze.py:make"], "archs": {"rllib": {"engine": "rllib"}}}
    with closing(Probe(tmp_path)) as probe:
        first = load_space(space, probe=probe)
    (tmp_path / "maze_helper.py").write_text("raise SystemExit")
    with closing(probe):
        second = load_space(space, ["steps=5000"], probe=probe)
    assert second.cells[0].random_play == first.cells[0].random_play and second.cells[0].info.steps == 5000


def test_the_probe_gives_up_on_code_that_hangs_and_gives_it_nothing_to_read(tmp_path, monkeypatch):
    (tmp_path / "slow.py").write_text(SLOW)
    with closing(Probe(tmp_path)) as probe:
        with pytest.raises(ValueError, match=r"EOFError.*\(slow.py, line 4\)"):
            probe.ask("env_facts", env={"id": "slow.py:asks"})
        with pytest.raises(ValueError, match="SystemExit: 3"):
            probe.ask("env_facts", env={"id": "slow.py:exits"})
        monkeypatch.setattr("sweeps.space.probe.MAX_PROBE_SECONDS", 1)
        with pytest.raises(ValueError, match=r"took more than 1 seconds\. waiting for a licence$"):
            probe.ask("env_facts", env={"id": "slow.py:hangs"})
    assert [path.name for path in tmp_path.iterdir()] == ["slow.py"]


def test_an_option_that_a_users_validator_refuses_is_placed_at_its_own_line(refusal, folder):
    (folder / "picky.py").write_text(PICKY_CORE)
    message = refusal("envs: [tmaze]\narchs:\n  mine:\n    core: picky.py:Mine\n    size: 8\n    flavour: 9\n")
    assert message.startswith("space.yaml:6: archs.mine.flavour: ") and "size 8 is too small" in message


def test_loading_is_silent_saves_its_answers_and_leaves_the_backend_to_a_probe_that_meets_a_core(tmp_path):
    files = {"analysis.py": "raise SystemExit(9)", "maze.py": ENV, "maze_helper.py": "", "mine.py": CORE}
    for name, text in (files | {"clean.py": CLEAN}).items():
        (tmp_path / name).write_text(text)
    script = """
import sys
from sweeps.shipped import catalog
from sweeps.space import Probe, load_space

catalog()
stock = {"core": "rllib", "rllib_model": {"use_lstm": True}}
envs = ["repeat_first", {"id": "tmaze", "wrappers": ["clean.py:wrap"]}]
first = load_space({"engine": "rllib", "envs": envs, "archs": {"stock": stock}})
mine = {"core": "mine.py:Mine", "params": 9000}
archs = {"none": {}, "mine": mine, "theirs": mine | {"engine": "rllib"}}
second = load_space({"envs": ["maze.py:make"], "archs": archs, "train": {"max_seq_len": 4}})
print(len(first.cells), len(second.cells), second.cells[0].params)
probe = Probe(None)
print(probe.ask("core_facts", core="none"), probe._child)
print({"tensorflow", "keras", "tf_keras", "jax", "ray"} & set(sys.modules))
"""
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    done = subprocess.run(
        [sys.executable, "-P", "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    params = (4 + 1) * 64 + (64 + 1) * (2 + 1)
    assert (done.stdout, done.stderr) == (f"2 3 {params}\n{{'keys': [], 'defaults': {{}}}} None\nset()\n", "")
