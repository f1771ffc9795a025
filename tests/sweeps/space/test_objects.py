"""Classes, functions and partials in a space that is Python data."""

import json
import subprocess
import sys
from functools import partial

import gymnasium
import numpy as np
import pytest

from analysis.errors import InputError
from archs import definitions
from archs.cores.gru import GRU
from sweeps.comparing.request import draft_document
from sweeps.envs.make import make_env
from sweeps.envs.tasks import TASKS, compiled_task
from sweeps.space.expand import expand
from sweeps.space.load import read_document


@pytest.fixture(autouse=True)
def _own_definitions(monkeypatch):
    monkeypatch.setenv(definitions.FOLDER_VARIABLE, "")


def configs(space):
    cells = expand(read_document({"preset": None, "archs": ["none"]} | space)[0]).cells
    return {cell.key: cell.config({}) for cell in cells}


def test_each_form_builds_the_environment_that_it_would_here():
    class Room(gymnasium.Env):
        observation_space = action_space = gymnasium.spaces.Discrete(2)

        def __init__(self, shape=0):
            self.shape = shape

    forms = [Room, partial(Room, shape=1), partial(Room, shape=(2, 3)), partial(Room, 4), lambda: Room(5)]
    forms.append({"id": partial(Room, shape=6), "name": "mine", "args": {"shape": 7}})
    found = {env: make_env(config.env).shape for (_, env), config in configs({"envs": forms}).items()}
    assert found == {"Room-1": 0, "Room(shape=1)": 1, "Room-2": (2, 3), "Room-3": 4, "Room-4": 5, "mine": 7}


def test_a_partial_of_a_task_is_still_compiled_and_a_wrapper_may_be_a_lambda():
    class Long(TASKS["tmaze"]):
        pass

    wrapped = {"id": "tmaze", "wrappers": [lambda env: gymnasium.wrappers.TimeLimit(env, 1)]}
    found = configs({"envs": [partial(Long, length=np.int64(9)), wrapped]})
    assert compiled_task(found["none", "Long"].env).options.length == 9
    env = make_env(found["none", "tmaze"].env)
    env.reset()
    assert env.step(0)[3]


def test_a_cores_partial_sets_its_options():
    forms = ["lstm", partial(GRU, size=8), partial(GRU, size={"grid": [4]}), lambda: partial(GRU, size=2)]
    found = configs({"envs": "tmaze", "archs": forms})
    assert {arch: (config.core, config.core_options) for (arch, _), config in found.items()} == {
        "lstm": ("lstm", {}),
        "GRU(size=8)": ("archs.cores.gru:GRU", {"size": 8}),
        "GRU-1[size=4]": ("archs.cores.gru:GRU", {"size": 4}),
        "GRU-2": ("archs.cores.gru:GRU", {"size": 2}),
    }


def test_compare_takes_them_beside_names():
    draft = draft_document([lambda size: None, "tmaze"], ["my.py:Mine", partial(GRU, size=8)], None, {"size": 3}, None)
    assert [(env.get("name"), env["args"]) for env in draft["envs"]] == [("lambda", {"size": 3}), (None, {"size": 3})]
    assert draft["archs"] == {
        "none": {"core": "none"},
        "Mine": {"core": "my.py:Mine"},
        "GRU": {"size": 8, "core": "archs.cores.gru:GRU"},
    }
    with pytest.raises(InputError, match="Pass a class or a function, not a TaskEnv"):
        draft_document([TASKS["tmaze"].as_env()], [], None, {}, None)


@pytest.mark.parametrize(
    ("space", "words"),
    [
        ({"envs": [{"id": "tmaze", "args": {"core": len}}]}, "bind that value to it with functools.partial"),
        ({"envs": "tmaze", "archs": [lambda options: GRU(options)]}, "The core GRU must be a subclass of archs.Core"),
    ],
)
def test_what_has_no_reference_is_refused(space, words):
    with pytest.raises(InputError, match=words):
        read_document(space)


SCRIPT = """
import json, sys
from sweeps.space.load import read_document

SIZE = len(sys.argv)
def fixed(): return 3
def sized(): return SIZE
print(json.dumps(read_document({"envs": [fixed, sized]})[0]["envs"]))
"""


def test_a_script_is_named_only_for_what_importing_it_would_give(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    fixed, sized = json.loads(subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path))
    assert fixed["id"] == "script.py:fixed" and sized["id"].startswith("defined-")
