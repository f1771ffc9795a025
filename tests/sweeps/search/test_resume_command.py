"""`memsweep resume`, which takes the space from the folder."""

import shlex
from contextlib import nullcontext

import psutil
import pytest

from analysis.store import writing
from sweeps.cli import main
from sweeps.space import load_space, stored_space

pytestmark = pytest.mark.usefixtures("one_probe")

MAZE = "import gymnasium\ndef make():\n    return gymnasium.make('CartPole-v1')\n"


def test_the_stored_space_keeps_set_and_quick_and_gives_the_same_runs(bench):
    space = bench.space("train.gamma=0.9", "search.trials=3", "steps=4096", "archs.mlp=null", quick=True)
    bench.run(space, events=40)
    stored = stored_space(bench.root / "out", [])
    assert (
        stored.quick and stored.stored_document == space.stored_document
    )  # shrinking it again would lose the steps and trials
    bench.run(stored)
    assert bench.started
    bench.run(space, "fresh")
    assert bench.results() == bench.results("fresh")


def test_the_users_files_are_found_from_another_folder_and_after_a_move(bench, capsys):
    (bench.root / "my work").mkdir()
    (bench.root / "my work/maze.py").write_text(MAZE)
    (bench.root / "my work/s.yaml").write_text("{steps: 1, envs: ['maze.py:make'], archs: [none], test: {seeds: 2}}")
    bench.run(load_space(bench.root / "my work/s.yaml"), "my work/results")
    work = (bench.root / "my work").rename(bench.root / "moved together")
    (work / "s.yaml").unlink()
    assert main(["resume", str(work / "results"), "--dry-run", "--set", "test.seeds=5"]) == 0
    assert "3 runs (2 more have finished)" in capsys.readouterr().out

    alone = (work / "results").rename(bench.root / "moved alone")
    (work / "maze.py").unlink()
    assert main(["resume", str(alone), "--dry-run"]) == 0
    assert "0 runs (2 more have finished)" in capsys.readouterr().out


def test_an_interrupted_resume_does_not_ask_for_its_changes_again(bench, capsys, monkeypatch):
    def press_ctrl_c(*arguments):
        raise KeyboardInterrupt

    bench.run(bench.space(envs=["tmaze", "repeat_previous"]), events=3)
    with writing(bench.root / "out") as store:
        store.set_meta(space_folder=None)  # as the first release stored a space without files
    monkeypatch.setattr("sweeps.search.sweep.logging_to", press_ctrl_c)
    words = ["resume", str(bench.root / "out"), "--cpus", "1", "--plain"]
    assert main([*words, "--set", "envs.1=null"]) == 130
    assert capsys.readouterr().err.endswith(f"To resume, run: memsweep {shlex.join(words)}\n")
    assert bench.rows("SELECT DISTINCT env FROM cells") == [("tmaze",)]


def test_a_driver_that_dies_stops_the_sweep_and_leaves_one_file(bench, capsys, monkeypatch):
    def kill_the_driver(status):
        (driver,) = (each for each in psutil.Process().children() if "sweeps.search.sweep:Driver" in each.cmdline())
        driver.kill()

    bench.run(bench.space(), events=3)
    monkeypatch.setattr("sweeps.search.sweep.showing_progress", lambda: nullcontext(kill_the_driver))
    assert main(["resume", str(bench.root / "out")]) == 1
    assert "sweep.log may say why. Finished runs are kept." in capsys.readouterr().err
    assert [path.name for path in (bench.root / "out").glob("store*")] == ["store.sqlite"]


def test_a_folder_without_a_sweep_is_refused(tmp_path, capsys):
    with writing(tmp_path):
        pass
    assert main(["resume", str(tmp_path)]) == 2
    assert "holds no sweep" in capsys.readouterr().err
