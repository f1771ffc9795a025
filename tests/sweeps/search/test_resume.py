"""Running again in a folder that holds results."""

import errno
import json
import shutil
import sqlite3
from dataclasses import replace

import pytest

from analysis import load
from analysis.errors import InputError, SweepStopped
from analysis.store import Store, writing
from sweeps.engines.protocol import Diverged

ONE_CELL = {"archs": {"m": {"core": "none"}}}
COUNTED = "SELECT trial, COUNT(*) FROM runs WHERE phase = 'test' AND NOT superseded GROUP BY trial"


def notes(bench):
    return " ".join(json.loads(bench.rows("SELECT notes FROM launches ORDER BY launch")[-1][0]))


def test_an_extended_sweep_runs_only_what_is_new_and_equals_a_fresh_one(bench):
    large = bench.space("search.trials=9", "test.seeds=3", envs=["repeat_previous", "tmaze"])
    bench.run(bench.space("search.trials=5", archs={"gru": large.document["archs"]["gru"]}))
    before = {run_id for (run_id,) in bench.rows("SELECT run_id FROM runs")}
    bench.run(large)
    assert not before & {run.spec.run_id for _, run in bench.started}
    assert "from 2 to 3" in notes(bench)
    bench.run(large, "fresh")
    assert bench.results() == bench.results("fresh")
    bench.run(large)
    assert bench.started == []


def test_a_new_winner_replaces_the_old_which_can_win_back(bench):
    first_seeds = {}

    def script(spec):
        lucky = first_seeds.setdefault(spec.trial, spec.seed) == spec.seed
        return 0.5 if spec.trial == 0 else 0.9 if lucky else 0.0

    bench.script = script
    bench.run(bench.space("search.trials=1", **ONE_CELL))
    assert bench.rows(COUNTED) == [(0, 2)]
    two_trials = bench.space("search.trials=2", **ONE_CELL)
    bench.run(two_trials, cpus=1, events=10)  # stops just after the new winner's first test run starts
    assert bench.rows(COUNTED) == [(1, 1)]
    bench.run(two_trials)
    assert bench.rows(COUNTED) == [(1, 2)]
    bench.run(bench.space("search.trials=2", "search.seeds=2", **ONE_CELL))
    assert bench.rows(COUNTED) == [(0, 2)]
    assert {run.spec.phase for _, run in bench.started} == {"search"}
    assert list(load(bench.root / "out").samples["m", "repeat_previous"]) == [0.5, 0.5]


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ("steps=2048", "steps: was 1024, is now 2048"),
        ("train.gamma=0.5", "train.gamma: was 0.99, is now 0.5"),
        ("archs.gru.layers=2", r"layers: was 1, is now 2 \(gru on repeat_previous\)"),
        ("train.lr={loguniform: [1e-5, 1]}", "lr: was"),
        ("train.lr=0.001", "lr: was"),
        ("seed=1", "seed: was 0, is now 1"),
        ("test.episodes=7", "test.episodes: was 100, is now 7"),
        ("search.metric=auc", "search.metric"),
        ("search.batch=3", "search.batch"),
        ("search.seeds=2", "search.seeds"),
        ("search.prune={grace_steps: 1}", "search.prune"),
        ("search.trials=6", "search.trials: 6 is fewer"),
        ("test.seeds=1", "test.seeds: 1 is fewer"),
        ("envs=[{id: repeat_previous, name: repeat_previous, args: {delay: 1}}]", "env.args.delay"),
        ("envs=[tmaze]", "with other cells"),
    ],
)
def test_a_change_to_finished_runs_is_refused_and_touches_nothing(bench, change, named):
    bench.run(bench.space())
    before = (bench.root / "out/store.sqlite").read_bytes()
    with pytest.raises(InputError, match=named):
        bench.run(bench.space(change))
    assert (bench.root / "out/store.sqlite").read_bytes()[100:] == before[100:]  # the header counts openings


def test_added_evaluations_train_nothing_that_has_finished(bench):
    more = {"envs": [{"id": "repeat_previous", "test_args": {"delay": {"grid": [6, 8]}}}], **ONE_CELL}
    space = bench.space("test.memory_probe=true", "test.seeds=3", **more)
    bench.run(bench.space(**ONE_CELL))
    bench.run(bench.space("test.seeds=3", **ONE_CELL), events=4)
    finished = set(bench.rows("SELECT run_id, config FROM runs WHERE status = 'done'"))
    assert bench.rows("SELECT COUNT(*) FROM runs WHERE status != 'done'") == [(1,)]
    shutil.rmtree(next((bench.root / "out/policies").iterdir()))
    bench.run(space)
    ((_, unfinished),) = bench.started
    assert unfinished.spec.config.evaluation.memory_probe and unfinished.checkpoint is None
    assert finished < set(bench.rows("SELECT run_id, config FROM runs"))
    assert bench.rows("SELECT status, COUNT(*) FROM runs GROUP BY status") == [("done", len(finished) + 1)]
    assert "added to 1 test run" in notes(bench) and "without a saved policy" in notes(bench)
    with pytest.raises(InputError, match=r"runs:\n  steps: was 1024, is now 2048 [^\n]*\nUndo"):
        bench.run(bench.space("steps=2048", **more))


def test_harmless_changes_are_accepted(bench):
    bench.run(bench.space())
    bench.run(bench.space("name=other", "checkpoint_seconds=5", "train.gamma=0.99", "archs.gru.layers=1"))
    assert bench.started == []


def test_trials_may_be_lowered_as_far_as_they_have_finished(bench):
    bench.run(bench.space("search.trials=50", **ONE_CELL), cpus=1, events=9 * 3 + 5)
    assert bench.rows("SELECT trial FROM checkpoints JOIN runs USING (run_id)") == [(3,)]
    fewer = bench.space("search.trials=3", **ONE_CELL)
    bench.run(fewer)
    bench.run(fewer, "fresh")
    assert bench.results() == bench.results("fresh")


def test_quick_and_full_results_never_mix(bench):
    full = bench.space("search.trials=1")
    bench.run(replace(full, quick=True))
    with pytest.raises(InputError, match="holds a --quick run"):
        bench.run(full)
    bench.run(full, "full")
    with pytest.raises(InputError, match="holds a full run"):
        bench.run(replace(full, quick=True), "full")


def test_imported_runs_neither_join_a_cell_nor_get_lost(bench):
    run = {"run_id": "i", "env": "repeat_previous", "phase": "test", "trial": 0, "seed": 0, "status": "done"}
    with writing(bench.root / "out") as store:
        store.put("runs", [run | {"arch": "gru", "source": "imported"}])
    with pytest.raises(InputError, match="imported runs of gru"):
        bench.run(bench.space())
    bench.run(bench.space("search.trials=1", **ONE_CELL))
    assert bench.rows("SELECT superseded FROM runs WHERE run_id = 'i'") == [(0,)]
    with writing(bench.root / "out") as store:
        store.put("runs", [run | {"run_id": "j", "arch": "m", "source": "imported"}])
    with pytest.raises(InputError, match="imported runs of m"):
        bench.run(bench.space("search.trials=1", **ONE_CELL))


def test_a_removed_cell_leaves_the_comparison_and_can_come_back(bench):
    bench.run(bench.space())
    whole = bench.results()
    bench.run(bench.space(archs={"mlp": {"core": "none"}}))
    assert load(bench.root / "out").archs == ["mlp"]
    assert "gru on repeat_previous" in notes(bench)
    with pytest.raises(InputError, match="layers"):
        bench.run(bench.space("archs.gru.layers=2"))
    bench.run(bench.space())
    assert bench.started == [] and bench.results() == whole


def test_failures_run_again_only_on_request_and_with_a_clean_curve(bench):
    space = bench.space("search.trials=2", **ONE_CELL)
    good = bench.script
    bench.script = lambda spec: good(spec) - 5
    ticks = iter(range(10**6))
    bench.run(space, cpus=1, dies=lambda run: next(ticks) % 3 == 2)  # each attempt dies before its first checkpoint
    assert bench.rows("SELECT status, steps FROM runs") == [("failed", 256)] * 2
    bench.script = good
    bench.run(space)
    assert bench.started == []
    bench.run(space, retry_failed=True)
    bench.run(space, "fresh")
    assert bench.results() == bench.results("fresh")


def test_a_cell_that_only_diverged_may_have_its_settings_mended(bench):
    def script(spec):
        if spec.config.train.lr > 1:
            raise Diverged
        return 1.0

    bench.script = script
    bench.run(bench.space("archs.gru.train.lr=100"))
    plans = bench.run(bench.space("archs.gru.train.lr=0.1"))
    assert all(plan.has_result for plan in plans)
    assert bench.rows("SELECT DISTINCT status FROM runs") == [("done",)]


def test_changed_code_needs_consent_is_disclosed_and_voids_checkpoints(bench):
    old, new = (replace(bench.space(), user_files={"maze.py": code}) for code in (b"a = 1", b"a = 2"))
    bench.run(old, cpus=1, events=14)
    assert len(bench.rows("SELECT * FROM checkpoints")) == 1
    with pytest.raises(InputError, match=r"maze\.py changed.*--accept-code-change"):
        bench.run(new)
    bench.run(new, accept_code_change=True)
    assert "maze.py changed" in notes(bench)
    assert all(run.checkpoint is None for _, run in bench.started)
    bench.run(new)
    assert notes(bench) == ""


def test_a_full_disk_stops_the_sweep_and_loses_nothing(bench, monkeypatch):
    space = bench.space()
    add_launch = Store.add_launch

    def add_launch_on_a_small_disk(store, *facts):
        store.db.execute("PRAGMA max_page_count = 25")
        return add_launch(store, *facts)

    with monkeypatch.context() as patch, pytest.raises(SweepStopped, match="is full") as stop:
        patch.setattr(Store, "add_launch", add_launch_on_a_small_disk)
        bench.run(space)
    assert stop.value.__cause__.sqlite_errorcode == sqlite3.SQLITE_FULL
    assert {"done"} <= {status for (status,) in bench.rows("SELECT status FROM runs")} <= {"done", "interrupted"}

    def write_on_a_full_disk(spec):
        raise OSError(errno.ENOSPC, "No space left on device")

    good, bench.script = bench.script, write_on_a_full_disk
    with pytest.raises(SweepStopped, match="worker's disk is full"):
        bench.run(space)
    bench.script = good
    bench.run(space)
    bench.run(space, "fresh")
    assert bench.results() == bench.results("fresh")


@pytest.mark.parametrize(
    ("edited", "seed", "envs", "seeds"),
    [("maze.py", 0, 2, 2), ("maze.py", 1, 2, 2), ("core.py", 1, 1, 4), (None, 0, 1, 2), (None, 1, 1, 4)],
)
def test_two_folders_are_pooled_only_if_the_files_that_a_name_uses_are_the_same(bench, edited, seed, envs, seeds):
    used = {"env": {"repeat_previous": ["maze.py"]}, "arch": {"another": ["core.py"]}}
    for out, own_seed, change in (("a", 0, {}), ("b", seed, {edited: b"2"} if edited else {})):
        space = bench.space(seed=own_seed, train={"num_envs": 8}, **ONE_CELL)
        bench.run(replace(space, user_files={"maze.py": b"1", "core.py": b"1"} | change, files_used=used), out)
    samples = load(bench.root / "a", bench.root / "b").samples
    assert [len(scores) for scores in samples.values()] == [seeds] * envs
