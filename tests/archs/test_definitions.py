"""The references of classes and functions that no file holds."""

import os
import subprocess
import sys
from types import ModuleType

import pytest

from archs import definitions
from archs.local_imports import files_run_by
from archs.references import resolve, using_code_root
from archs.saved_code import Record, recall

CELL = """
import dataclasses, enum, functools
import gymnasium, numpy as np, pydantic

WALLS, NAMES = np.eye(2), {"north", "south", "east", "west"}

class Move(enum.Enum):
    STAY = 0

@dataclasses.dataclass
class Rules:
    bonus: float = 1.5

def paying(scale):
    return lambda: scale * Rules().bonus

class Base(gymnasium.Env):
    action_space = gymnasium.spaces.Discrete(2)
    pay = staticmethod(paying(2))

class Maze(Base):
    class Options(pydantic.BaseModel):
        size: int = 3

    def __init__(self, slip=0.25):
        super().__init__()
        self.env = [WALLS.sum() for _ in NAMES], Move.STAY

    @property
    def prize(self):
        return self.pay() + Maze.Options().size
"""


@pytest.fixture
def run_cell(monkeypatch):
    """In a new kernel."""
    main = ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", main)
    monkeypatch.setenv(definitions.FOLDER_VARIABLE, "")
    monkeypatch.setattr(definitions, "_defined_here", {})

    def run(source):
        exec(source, vars(main))
        return main

    return run


def test_using_a_class_or_running_its_cell_again_keeps_its_reference(run_cell):
    reference = definitions.define(run_cell(CELL).Maze)
    used = run_cell("env = Maze(); env.reset(); env.action_space.sample(); env.prize; Maze.__annotations__")
    assert definitions.define(used.Maze) == reference
    assert definitions.define(run_cell(f"\n# moved down\n{CELL}").Maze) == reference


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("np.eye(2)", "2 * np.eye(2)"),
        ('"west"', '"up"'),
        ("STAY = 0", "STAY = 1"),
        ("= 1.5", "= 2.5"),
        ("scale *", "scale +"),
        ("paying(2)", "paying(3)"),
        ("Discrete(2)", "Discrete(3)"),
        ("int = 3", "int = 4"),
        ("slip=0.25", "slip=0.5"),
        ("WALLS.sum", "WALLS.max"),
        ("self.pay() +", "self.pay() -"),
    ],
)
def test_any_edit_that_it_depends_on_gives_another_reference(run_cell, old, new):
    assert definitions.define(run_cell(CELL).Maze) != definitions.define(run_cell(CELL.replace(old, new)).Maze)


def test_a_child_gets_the_object_and_a_later_process_must_define_it_again(run_cell):
    reference = definitions.define(run_cell(CELL).Maze)
    script = f"""
import os
from archs import definitions, references
def attempt():
    try:
        definitions.require([{reference!r}])
        print(references.resolve({reference!r})().prize)
    except ValueError as error:
        print(error)
attempt()
del os.environ[definitions.FOLDER_VARIABLE]
attempt()
exec({CELL.replace("= 1.5", "= 2.5")!r})
attempt()
exec({CELL!r})
attempt()
print(os.environ[definitions.FOLDER_VARIABLE])
"""
    environment = os.environ | {"PYTHONHASHSEED": "7", "PYTHONPATH": os.pathsep.join(sys.path)}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    as_child, missing, changed, again, folder = printed.splitlines()
    assert as_child == again == "6.0" and not os.path.exists(folder)  # noqa: PTH110
    assert missing.startswith("Maze was defined in a notebook or a script") and "has changed since" in changed


def test_a_value_that_has_changed_since_is_not_used_under_the_old_reference(run_cell):
    main = run_cell(CELL)
    reference = definitions.define(main.Maze)
    assert resolve(reference) is main.Maze
    main.WALLS[0, 1] = 1
    with pytest.raises(ValueError, match="Maze, or a value that it uses, has changed"):
        recall([reference], Record())


def test_a_pickle_in_a_trusted_folder_is_not_read(run_cell, tmp_path, monkeypatch):
    reference = definitions.define(run_cell("def made(): pass").made)
    definitions.adopt(definitions.pickles_of([reference]), tmp_path)
    run_cell("del made")
    definitions._defined_here.clear()
    monkeypatch.delenv(definitions.FOLDER_VARIABLE)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match="a results folder keeps no copy"):
        recall([reference], Record(copy=tmp_path, original=tmp_path), named=tmp_path)
    with pytest.raises(ValueError, match="only that process has it"):
        resolve(reference)


def test_the_users_modules_that_it_imports_go_with_it(run_cell, tmp_path, monkeypatch):
    for name in ("src/cell_maps.py", "notes/cell_rules.py", "notes/unused.py"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("def draw(): pass")
    monkeypatch.syspath_prepend(tmp_path / "src")
    main = run_cell("import numpy\nfrom cell_maps import draw\ndef made():\n import cell_rules\n return draw(numpy)")
    reference = definitions.define(main.made)
    files = files_run_by([reference], tmp_path / "notes")
    assert files.keys() == {"../src/cell_maps.py", "cell_rules.py"}
    with using_code_root(recall([reference], Record(original=tmp_path / "notes"), named=tmp_path).root()):
        assert resolve(reference) is main.made  # as when a policy is loaded


@pytest.mark.parametrize("value", ["threading.Lock()", "functools.cache(helper)"])
def test_what_cannot_be_sent_is_named(run_cell, value):
    main = run_cell(f"import functools, threading\ndef helper(): pass\nhelper = {value}\ndef made(): helper()")
    with pytest.raises(ValueError, match="made cannot be sent to the workers through `helper`: cannot pickle"):
        definitions.define(main.made)
