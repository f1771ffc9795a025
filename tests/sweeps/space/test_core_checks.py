"""A user's core, as a space meets it before any training."""

import sys
from pathlib import Path

import pytest

from archs.spec import NetworkSpec
from sweeps.envs.make import describe_env
from sweeps.space.user_cores import check_user_code
from sweeps.spec import EnvConfig

USER_CORES = Path(__file__).parents[2] / "archs/user_cores.py"
MINE = """\
from pathlib import Path
from parts import base

class Mine(base.Peeks if base.switch.PEEKS else base.Leaky):
    def step(self, h, u):
        Path({called!r}).touch()
        return super().step(h, u)
"""


@pytest.fixture(autouse=True)
def cores(folder):
    (folder / "cores.py").write_bytes(USER_CORES.read_bytes())


def test_a_refusal_names_the_file_the_key_and_the_check_for_a_value_that_the_search_can_draw(refusal):
    message = refusal("envs: [tmaze]\narchs:\n  mine: {core: 'cores.py:PeeksWhenLarge', size: {choice: [4, 8]}}\n")
    assert message.startswith("space.yaml:3: archs.mine: ")
    assert "cores.py:PeeksWhenLarge with size=8" in message and "The check 'future' failed" in message


def test_a_core_is_checked_only_as_the_space_uses_it(load, refusal):
    space = "{envs: [tmaze], train: {max_seq_len: 8}, archs: {mine: {core: 'cores.py:Fitted'}}}"
    assert load(space).cells
    assert "AssertionError. (cores.py, line" in refusal(space, "train.max_seq_len=16")


def test_params_steps_over_the_sizes_that_a_core_refuses(load):
    cells = load("{envs: [tmaze], archs: {mine: {core: 'cores.py:Picky', params: {grid: [10, 5000, 1M]}}}}").cells
    assert [cell.config({}).core_options["size"] for cell in cells] == [30, 60, 120]


def test_a_pass_is_kept_wherever_the_code_lies_until_a_file_that_it_imports_is_edited(tmp_path, monkeypatch):
    interface, called = describe_env(EnvConfig(id="tmaze")).interface, tmp_path / "called"

    def is_checked(folder, peeks):
        (folder / "parts").mkdir(parents=True)
        (folder / "parts/base.py").write_text(f"from . import switch\n{USER_CORES.read_text()}")
        (folder / "parts/switch.py").write_text(f"PEEKS = {peeks}")
        (folder / "mine.py").write_text(MINE.format(called=str(called)))
        called.unlink(missing_ok=True)
        with monkeypatch.context() as patch:
            patch.syspath_prepend(folder)
            try:
                check_user_code(NetworkSpec(interface=interface, core=f"{folder}/mine.py:Mine"))
            finally:  # as when a command ends
                for name in ("parts", "parts.base", "parts.switch"):
                    sys.modules.pop(name, None)
        return called.exists()

    assert is_checked(tmp_path / "original", peeks=False)
    assert not is_checked(tmp_path / "copy", peeks=False)
    with pytest.raises(ValueError, match="'future'"):
        is_checked(tmp_path / "edited", peeks=True)
