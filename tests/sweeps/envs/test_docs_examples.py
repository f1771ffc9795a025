import re
from pathlib import Path

import pytest

from sweeps.envs.tasks import TASKS
from sweeps.space import load_space

pytestmark = pytest.mark.usefixtures("one_probe")

ROOT = Path(__file__).parents[3]


def blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.DOTALL)
    assert found
    return found


@pytest.mark.parametrize("page", ["tasks.md", "environments.md", "rllib.md"])
def test_the_spaces_load(page, tmp_path):
    (tmp_path / "rllib_models.py").write_bytes((ROOT / "examples" / "rllib_models.py").read_bytes())
    for text in blocks(page, "yaml"):
        if "gymnax:" in text:  # test_gymnax.py loads it
            continue
        (tmp_path / "space.yaml").write_text(text)
        assert load_space(tmp_path / "space.yaml").cells


def test_the_gymnasium_example_runs():
    names = {}
    exec(*blocks("tasks.md", "python"), names)
    assert names["env"].unwrapped.task.dependency == 20


def test_the_table_of_tasks_has_every_default():
    table = (ROOT / "docs" / "tasks.md").read_text(encoding="utf-8").split("\n## ")[0]
    rows = dict(re.findall(r"^\| `(\w+)` \|.*?\|(.*?)\|", table, re.M))
    assert rows.keys() == TASKS.keys()
    for name, task in TASKS.items():
        assert rows[name].strip() == ", ".join(f"`{key}: {value}`".lower() for key, value in task.Options())
