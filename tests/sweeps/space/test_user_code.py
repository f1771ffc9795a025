import os
import subprocess
import sys
from contextlib import closing

import pytest

from sweeps.space import winners_document
from sweeps.space.probe import Probe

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


def test_winners_can_name_the_files_from_anywhere(load, folder, files):
    space = load("{envs: ['maze.py:make'], archs: {mine: {core: 'mine:Mine'}}}")
    document = winners_document(space.document, {("mine", "maze.py:make"): {}}, folder)
    assert document["envs"] == [{"id": f"{folder}/maze.py:make", "name": "maze.py:make"}]
    assert document["archs"]["mine"]["core"] == f"{folder}/mine.py:Mine"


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
        with pytest.raises(ValueError, match="ended its process with status 7"):
            probe.ask("env_facts", env={"id": "fatal.py:make"})
        assert probe.ask("env_facts", env={"id": "repeat_previous"})["dependency"] == 3


def test_loading_is_silent_keeps_tensorflow_out_and_saves_its_answers(tmp_path):
    for name, text in {"analysis.py": "raise SystemExit(9)", "maze.py": ENV, "maze_helper.py": ""}.items():
        (tmp_path / name).write_text(text)
    script = """
import sys
from sweeps.space import catalog, load_space
from sweeps.space.probe import Probe

catalog()
print(load_space({"envs": ["maze.py:make"], "archs": ["none"]}).cells[0].params)
probe = Probe(None)
print(probe.ask("core_facts", core="none"), probe._process, {"tensorflow", "keras", "ray"} & set(sys.modules))
"""
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    done = subprocess.run(
        [sys.executable, "-P", "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    params = (4 + 1) * 64 + (64 + 1) * (2 + 1)
    assert (done.stdout, done.stderr) == (f"{params}\n{{'keys': [], 'defaults': {{}}}} None set()\n", "")
