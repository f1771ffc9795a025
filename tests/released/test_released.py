"""Stores and policies that the first release saved. `expected.json` holds what that release did with them."""

import json
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import analysis
import archs
from analysis import tables
from analysis.store import FORMAT_VERSION, reading, writing
from sweeps.cli import main
from sweeps.space import stored_space
from sweeps.space.stored import Vouching

pytestmark = pytest.mark.usefixtures("one_probe")

HERE = Path(__file__).parent
EXPECTED = json.loads((HERE / "expected.json").read_text())
ENVS = runpy.run_path(str(HERE / "released_envs.py"))
FINISHED = {f"{run.arch} on {run.env}": run for run in analysis.load(HERE / "finished").runs.itertuples()}


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(HERE, tmp_path / "released")


def layout(folder):
    with reading(folder) as store:
        tables = [name for (name,) in store.execute("SELECT name FROM sqlite_master ORDER BY name")]
        columns = "SELECT name, type, `notnull`, NULLIF(dflt_value, 'NULL'), pk FROM pragma_table_info(?)"
        described = {table: [*map(tuple, store.execute(columns, [table]))] for table in tables}
        return store.execute("PRAGMA user_version").fetchone()[0], described


@pytest.mark.parametrize(("name", "state"), [("finished", "finished"), ("interrupted", "stopped")])
def test_reading_a_store_leaves_it_as_it_was(copy, name, state, capsys):
    folder = str(copy / name)
    for command in (["status", folder], ["export", folder, "--table", "curves"], ["best", folder]):
        assert main(command) == 0
    assert f"{name}: {state}" in capsys.readouterr().out
    assert (copy / name / "store.sqlite").read_bytes() == (HERE / name / "store.sqlite").read_bytes()


def test_an_old_store_reads_the_same_before_and_after_its_migration(copy):
    before = analysis.load(copy / "interrupted")
    assert set(before.runs.repeat) == {0} and len(before.curves) and before.curves.grad_norm.isna().all()
    assert {"backend", "pack", "plain"} <= set(before.throughput)
    with writing(copy / "interrupted"), writing(copy / "new"):
        assert layout(copy / "interrupted")[0] == 1  # until the writer commits
    assert layout(copy / "interrupted") == layout(copy / "new")
    after = analysis.load(copy / "interrupted")
    for table in ("runs", "curves", "evaluations", "throughput", "launches"):
        pd.testing.assert_frame_equal(getattr(before, table), getattr(after, table))


def test_a_dry_run_a_refusal_and_a_kill_leave_the_old_format(copy, capsys):
    folder = copy / "interrupted"
    assert main(["resume", str(folder), "--dry-run", "--code", str(copy)]) == 0
    assert "5 cells, 5 runs (7 more have finished)" in capsys.readouterr().out
    assert (folder / "store.sqlite").read_bytes() == (HERE / "interrupted/store.sqlite").read_bytes()
    assert main(["resume", str(folder), "--set", "seed=1"]) == 2
    assert "seed: was 0, is now 1" in capsys.readouterr().err
    killed = "import os, sys, analysis.store\nwith analysis.store.writing(sys.argv[1]): os._exit(9)"
    assert subprocess.call([sys.executable, "-c", killed, folder], cwd=HERE.parents[1]) == 9
    assert layout(folder) == layout(HERE / "interrupted") and layout(folder)[0] == 1


def test_the_report_gives_the_stored_scores(copy):
    assert main(["report", str(copy / "interrupted")]) == 0
    scores = analysis.tables.scores(analysis.load(copy / "interrupted"))
    runs = analysis.load(HERE / "interrupted").runs.query("phase == 'test' and status == 'done'")
    assert dict(zip(scores.env, scores["mean"], strict=True)) == dict(zip(runs.env, runs.score, strict=True))
    assert (copy / "interrupted/store.sqlite").read_bytes() == (HERE / "interrupted/store.sqlite").read_bytes()


@pytest.mark.parametrize("cell", FINISHED)
def test_a_policy_acts_as_it_did(cell):
    run, random = FINISHED[cell], np.random.default_rng(0)
    space = ENVS["Echo"](**json.loads(run.config)["env"]["args"]).observation_space
    policy = archs.load_policy(HERE / "finished" / run.policy, deterministic=True)
    actions = [np.ravel(policy.act(ENVS["draw"](space, random))).item() for _ in range(6)]
    assert actions == pytest.approx(EXPECTED["actions"][run.run_id], rel=1e-4, abs=1e-5)


@pytest.mark.parametrize(
    "env", ["echo[sees=grey_stack]", "echo[sees=rgb_stack]", "echo[sees=ten_bits]", "whole", "wrapped"]
)
def test_evaluate_gives_the_stored_score_where_a_new_run_would_differ(env, capsys):
    run = FINISHED[f"gru on {env}"]
    assert main(["evaluate", str(HERE / "finished" / run.policy), "--code", str(HERE), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["score"] == pytest.approx(run.score, rel=1e-4, abs=1e-5)


def test_a_finished_sweep_has_nothing_left_to_run(copy, capsys):
    space, folder = copy / "finished.yaml", copy / "finished"
    assert main(["run", "--space", str(space), "--out", str(folder), "--dry-run"]) == 2
    refusal = capsys.readouterr().err
    assert "train.normalize_obs: true" in refusal and f"memsweep resume {folder}" in refusal
    assert main(["resume", str(folder), "--code", str(copy), "--dry-run"]) == 0
    assert f"0 runs ({len(FINISHED)} more have finished)" in capsys.readouterr().out


@pytest.mark.usefixtures("released_noise")
def test_an_interrupted_sweep_goes_on_and_restarts_only_what_was_corrected(copy, sweep_in_this_process):
    folder = copy / "interrupted"
    runs = sweep_in_this_process(stored_space(folder, [], vouching=Vouching(copy)), folder)
    resumed = {run.spec.env: run.checkpoint is not None for run in runs}
    assert resumed == {"stateless_pendulum": True, "vector": True, "wrapped": True, "stack": False, "drawn": False}

    results = analysis.load(folder)
    assert set(results.runs.status) == {"done"} and set(results.runs.run_id) == EXPECTED["resumed"].keys()
    for run in results.runs[results.runs.env.map(resumed)].itertuples():
        assert run.score == pytest.approx(EXPECTED["resumed"][run.run_id], rel=1e-3)
    assert not results.curves.duplicated(["run_id", "steps"]).any()
    assert layout(folder)[0] == FORMAT_VERSION

    assert main(["report", str(folder)]) == 0
    report = (folder / "report/report.md").read_text(encoding="utf-8")
    assert "1 run on stack, and read its images in another way" in report
    assert "1 run on drawn, and evaluated on the levels" in report
    assert "wrapped is wrapped in NormalizeReward" in report


def test_the_default_sweep_keeps_its_returns_and_verdicts_and_is_measured_from_its_floor():
    folder = Path(__file__).with_name("default_sweep")
    results = analysis.load(folder)
    scores, pairs = (pd.read_csv(folder / f"{name}.csv") for name in ("scores", "pairs"))
    found = tables.scores(results)
    same = [key for key in scores if key not in ("low", "high", "note") and not key.startswith("solved")]
    pd.testing.assert_frame_equal(found[same], scores[same], check_dtype=False)
    assert ((found.low < scores["mean"]) & (scores["mean"] < found.high)).all()

    floors = scores.query("arch == 'mlp'").set_index("env")["mean"]
    widths = pd.Series([1, 1, 200], floors.index) - floors
    normalised = (scores["mean"] - scores.env.map(floors)) / scores.env.map(widths)
    means = tables.aggregate(results).query("metric == 'mean'").set_index("arch").value
    assert means.to_dict() == pytest.approx(normalised.groupby(scores.arch).mean().to_dict())

    found, pairs = (each.sort_values(list(pairs)[:3], ignore_index=True) for each in (tables.pairs(results), pairs))
    pairs["gap"] = pairs.difference / pairs.env.map(widths)
    assert found.verdict.tolist() == pairs.verdict.tolist()
    same = [key for key in pairs if key not in ("p_value", "p_holm")]
    pd.testing.assert_frame_equal(*(each.query("env != 'all'")[same] for each in (found, pairs)))


@pytest.mark.parametrize(
    ("name", "command"),
    [("default_sweep", "run --space gtrxl_vs_lstm"), ("pleines_poc", "reproduce pleines_poc --set seed=2026")],
)
def test_a_folder_begun_with_a_shipped_file_that_has_changed_goes_on_by_resume(copy, capsys, name, command):
    assert main([*command.split(), "--out", str(copy / name)]) == 2
    assert main([*shlex.split(capsys.readouterr().err.partition("run: memsweep")[2]), "--dry-run"]) == 0
    assert re.search(r" 0 runs \(\d+ more have finished\)", capsys.readouterr().out)
    assert layout(copy / name) == layout(HERE / name)
