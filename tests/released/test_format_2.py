"""Folders that the second release left unfinished. `expected.json` holds what that release went on to do."""

import json
import shutil
from pathlib import Path

import pytest

import analysis
from analysis.store import reading, writing
from sweeps.cli import main
from sweeps.search.options import LaunchOptions
from sweeps.search.resume import preview
from sweeps.space import stored_space
from sweeps.space.expand import expand
from sweeps.space.stored import Vouching

pytestmark = pytest.mark.usefixtures("one_probe")

HERE = Path(__file__).with_name("format_2")
EXPECTED = json.loads((HERE / "expected.json").read_text())
CHAINS = [f"memory_chain[test_args.length={length}]" for length in (3, 40)]


@pytest.fixture
def copy(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    return shutil.copytree(HERE, tmp_path / "released")


def test_its_code_runs_once_the_user_has_named_the_folder(copy, capsys):
    command = ["resume", str(copy / "plain"), "--dry-run"]
    assert main(command) == 2 and f"--code {copy}" in capsys.readouterr().err
    assert main([*command, "--code", str(copy)]) == main(command) == 0
    assert (copy / "plain/store.sqlite").read_bytes() == (HERE / "plain/store.sqlite").read_bytes()


def test_a_sweep_ends_as_it_began_and_says_what_was_corrected(copy, sweep_in_this_process):
    folder = copy / "plain"
    runs = sweep_in_this_process(stored_space(folder, [], vouching=Vouching(copy)), folder)
    assert {(run.spec.env, run.checkpoint) for run in runs} == {("lottery", None)}
    results = analysis.load(folder)
    assert set(results.runs.status) == {"done"} and set(results.runs.run_id) == EXPECTED["plain"].keys()
    assert results.envs == [*CHAINS, "lottery"]  # no score stands under a length at which it was not played
    for run in results.runs[results.runs.env != "lottery"].itertuples():
        assert run.score == EXPECTED["plain"][run.run_id]
    assert main(["report", str(folder)]) == 0
    assert "scored the same few episodes many times" in (folder / "report/report.md").read_text(encoding="utf-8")
    assert not sweep_in_this_process(stored_space(folder, []), folder)


def test_a_sweep_under_the_preset_keeps_its_settings(copy):
    space = stored_space(copy / "preset", [])
    configs = {cell.arch: cell.config(cell.typical_draw).identity() for cell in space.cells}
    assert (configs, space.runs) == (EXPECTED["preset"], EXPECTED["runs"])


def test_a_test_grid_that_is_added_now_makes_no_cells(copy):
    before = stored_space(copy / "preset", [])
    space = stored_space(copy / "preset", ["envs.0.test_args.length={grid: [10, 20]}"])
    assert [cell.key for cell in expand(space.stored_document).cells] == [cell.key for cell in before.cells]
    assert space.cells[0].config(space.cells[0].typical_draw).env.test_changes() == [{"length": 10}, {"length": 20}]
    assert len(preview(space, copy / "preset", LaunchOptions())) == len(before.cells) * space.search.repeats


def test_the_first_write_spells_out_the_old_defaults(copy):
    with reading(copy / "plain") as store:
        space = store.meta()["space"]
    assert (space["preset"], space["search"], space["test"]["seeds"]) == (None, {"repeats": 1, "trials": 8}, 5)
    with writing(copy / "plain"):
        pass
    with reading(copy / "plain") as store:
        assert json.loads(store.execute("SELECT value FROM meta WHERE key = 'space'").fetchone()[0]) == space
        assert store.execute("PRAGMA user_version").fetchone()[0] == 3
