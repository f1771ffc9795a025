"""What users see of a sweep: status, best, the dry run, the display and the dashboards."""

import io
import re

import optuna
import pytest
import tensorflow as tf
from optuna.storages.journal import JournalFileBackend, JournalStorage
from rich.console import Console

from analysis import load
from analysis.store import writing
from analysis.tables.trials import trials as tried
from sweeps import run_sweep
from sweeps.cli import main
from sweeps.engines.protocol import Diverged, Progress
from sweeps.search import progress
from sweeps.search.options import LaunchOptions
from sweeps.search.protocol import plans_of
from sweeps.search.resources import ResourceRequest
from sweeps.search.sweep import launch
from sweeps.search.training import Outcome, RunUpdate, Update
from sweeps.search.worker import WorkerState
from sweeps.space import load_space


def test_status_tells_running_from_stopped_and_finished(bench, capsys):
    space, folder = bench.space(), bench.root / "out"
    bench.run(space, cpus=1, events=9 * 3 + 5)
    assert main(["status", str(folder)]) == 0
    stopped = capsys.readouterr().out
    assert "demo: stopped. Runs: 3 done, 1 interrupted; 15 to go." in stopped
    assert f"memsweep resume {folder}" in stopped
    with writing(folder):
        main(["status", str(folder)])
    running = capsys.readouterr().out
    assert "demo: running. Runs: 3 done, 1 running; 15 to go." in running and "50%" in running
    plans = bench.run(space)
    main(["status", str(folder)])
    finished = capsys.readouterr().out
    assert "demo: finished. Runs: 18 done; 0 to go." in finished
    assert re.search(rf"gru +7/7 +{plans[1].winner} .* 2/2", finished)


def test_names_and_errors_reach_the_terminal_as_plain_text(bench, capsys):
    def script(spec):
        raise ValueError("[/bold] \x1b[2J :smile:")

    bench.script = script
    space = bench.space("search.trials=1", "archs.gru.size={grid: [8]}")
    bench.run(space)
    result = run_sweep(space, bench.root / "out", report=False)
    shown = capsys.readouterr().out
    assert (result.exit_code, len(result.missing), result.report) == (1, 2, None)
    assert "gru[size=8] on repeat_previous has no result" in shown
    assert "1 failed: ValueError: [/bold] [2J :smile:" in shown and "\x1b" not in shown
    assert main(["best", str(bench.root / "out")]) == 1


def test_best_writes_a_space_that_repeats_the_test_runs(bench, capsys):
    bench.run(bench.space(envs=["repeat_previous", "tmaze"]))
    assert main(["best", str(bench.root / "out")]) == 0
    assert capsys.readouterr().out == (bench.root / "out/best.yaml").read_text()
    bench.run(load_space(bench.root / "out/best.yaml", probe=bench.probe), "again")
    query = "SELECT arch, env, seed, config, score FROM runs {} ORDER BY 1, 2, 3"
    assert bench.rows(query.format(""), "again") == bench.rows(query.format("WHERE phase = 'test'"))


def test_a_dry_run_counts_what_is_left_and_writes_nothing(bench, capsys):
    space, folder = bench.space(), bench.root / "out"
    run_sweep(space, folder, dry_run=True)
    shown = capsys.readouterr().out
    assert "2 cells, 18 runs, 18.43k steps." in shown and re.search(r"\d s, and \d\.\d GB", shown)
    assert not folder.exists()
    bench.run(space)
    before = (folder / "store.sqlite").read_bytes()
    run_sweep(bench.space("test.seeds=5"), folder, dry_run=True)
    assert "2 cells, 6 runs (18 more have finished)" in capsys.readouterr().out
    assert (folder / "store.sqlite").read_bytes() == before


def test_the_display_estimates_the_time_left_from_the_speed_so_far(bench, monkeypatch):
    monkeypatch.setattr(progress, "REFRESH_SECONDS", 0)
    space, screen = bench.space(archs={"mlp": {"core": "none"}}, search={"trials": 16}), io.StringIO()
    console, request = Console(file=screen, force_terminal=True, width=100), ResourceRequest("fused", 1, 0, 0)
    with launch(space, bench.root / "out", LaunchOptions(), "") as stages:
        scheduler = stages.scheduler
        first, second = (scheduler.start_job(request, WorkerState()).runs[0].spec.run_id for _ in range(2))
        reporter = progress.StatusReporter(stages, lambda status: console.print(progress.picture(status)))
        scheduler.record(Update({first: RunUpdate([Progress(512, 30.0, 1, 0.25, 0.25, 0.0)])}))
        reporter.refresh()
        scheduler.record(Update({second: RunUpdate(outcome=Outcome("failed"))}))
        reporter.refresh()
    # A run takes 60 s, and two workers share 17.5 of them, and then 16.5, with 12 s of compiling.
    assert re.search(r"0/18 runs in \d+ s, about 9 min left.*1/18 runs in \d+ s, about 8 min", screen.getvalue(), re.S)
    assert re.search(r"mlp on repeat_previous, trial 0 +512 of 1.024k +0.25", screen.getvalue())


def test_the_dashboards_files_match_the_store_after_kills(bench):
    space, folder = bench.space("search.prune={grace_steps: 256}"), bench.root / "out"
    for events in (17, 23, 10**6):
        bench.run(space, events=events)
    storage = JournalStorage(JournalFileBackend(str(folder / "optuna.log")))
    trials = optuna.load_study(study_name="mlp on repeat_previous", storage=storage).trials
    stored = "SELECT trial, score, draw ->> 'lr', status FROM runs WHERE arch = 'mlp' AND phase = 'search' ORDER BY 1"
    states = {"COMPLETE": "done", "PRUNED": "pruned"}
    seen = [(each.number, each.value, pytest.approx(each.params["lr"]), states[each.state.name]) for each in trials]
    assert seen == bench.rows(stored) and {each[3] for each in seen} == {"done", "pruned"}
    for (run_id,) in bench.rows("SELECT run_id FROM runs"):
        (events,) = folder.glob(f"tensorboard/*/*/*-{run_id}/events*")
        records = tf.data.TFRecordDataset(str(events)).as_numpy_iterator()  # which verifies the checksums
        header, *logged = map(tf.compat.v1.Event.FromString, records)
        assert header.file_version == "brain.Event:2" and logged[0].summary.value[0].tag == "return_mean"
        points = bench.rows(f"SELECT steps, return_mean FROM curves WHERE run_id = '{run_id}' ORDER BY steps")
        assert [event.step for event in logged] == [steps for steps, _ in points]
        assert [event.summary.value[0].simple_value for event in logged] == pytest.approx([mean for _, mean in points])


def test_status_counts_a_diverged_seed_as_random_play(bench, capsys):
    space = bench.space("test.seeds=4", train={"num_envs": 8}, archs={"mlp": {"core": "none"}})

    def script(spec):
        if spec.seed == plans_of(space)[0].test_seeds[0]:
            raise Diverged
        return 0.6

    bench.script = script
    bench.run(space)
    main(["status", str(bench.root / "out")])
    chance = space.cells[0].info.random.mean
    assert re.search(rf"4/4 +{(3 * 0.6 + chance) / 4:.3g}\b", capsys.readouterr().out)


def test_the_sweep_status_and_the_report_agree_on_trials_and_runs_left(bench, capsys):
    envs = [{"id": "CartPole-v1", "name": "all", "info_metrics": ["success"]}]
    settings = ("search.metric=success", "search.seeds=2", "search.prune={grace_steps: 256}")
    for trials, events in ((3, 10**6), (6, 12)):
        plans = bench.run(bench.space(*settings, f"search.trials={trials}", envs=envs), events=events)
        main(["status", str(bench.root / "out")])
        shown = capsys.readouterr().out
        assert f"; {sum(plan.runs_left for plan in plans)} to go." in shown
        reported = tried(load(bench.root / "out")).dropna(subset="value")
        for plan in plans:
            assert re.search(rf"{plan.cell.arch} +{len(plan.trials)}/{trials} +{plan.best.number} .* 2/2", shown)
            values = {number: trial.value for number, trial in plan.trials.items() if trial.status == "done"}
            assert reported[reported.arch == plan.cell.arch].set_index("trial").value.to_dict() == values
    assert "stopped" in shown
