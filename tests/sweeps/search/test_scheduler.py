"""Which worker gets which run, and how many work at once."""

import pickle
from contextlib import contextmanager
from dataclasses import replace

import pytest

from analysis.errors import InputError, SweepStopped
from sweeps.search.options import LaunchOptions
from sweeps.search.resources import Node, ResourceRequest, pack_size
from sweeps.search.sweep import launch
from sweeps.search.training import Job, Runner, Update, unpack_user_files
from sweeps.search.worker import WorkerState

GIB = 2**30


@contextmanager
def scheduling(bench, space, nodes, **options):
    with launch(space, bench.root / "out", LaunchOptions(**options), "") as stages:
        scheduler = stages.scheduler
        scheduler.set_nodes(nodes)
        yield scheduler


def open_all(scheduler, prefix=""):
    return [request for slot in range(100) if (request := scheduler.open_slot(f"{prefix}{slot}"))]


@pytest.mark.parametrize(
    ("nodes", "options", "expected"),
    [
        ([Node(3, 0, 64 * GIB)], {}, 3),
        ([Node(64, 0, 640 * GIB)], {}, 8),  # no more than are ready
        ([Node(8, 0, 2.5 * GIB)], {}, 2),
        ([Node(8, 0, 0.1 * GIB)], {}, 1),
        ([Node(0, 0, GIB), Node(2, 0, 9 * GIB), Node(3, 0, 9 * GIB)], {}, 5),
        ([Node(4, 0, 9 * GIB)] * 2, {"cpus": 3}, 3),
        ([Node(8, 1, 64 * GIB), Node(8, 0, 64 * GIB)], {"gpus_per_run": 0.25}, 4),
        ([Node(8, 2, 64 * GIB)], {"gpus_per_run": 0.4}, 4),  # a run cannot straddle two GPUs
    ],
)
def test_cpus_memory_and_gpus_each_limit_the_runs_at_once(bench, nodes, options, expected):
    with scheduling(bench, bench.space(), nodes, **options) as scheduler:
        opened = open_all(scheduler)
    assert len(opened) == expected
    assert opened[0].bundles()[0]["GPU"] == options.get("gpus_per_run", 0)


def test_measured_memory_replaces_the_estimate(bench):
    with scheduling(bench, bench.space(), [Node(1, 0, 9 * GIB)]) as scheduler:
        open_all(scheduler)
        scheduler.claim("0", WorkerState())
        scheduler.report("0", Update(resident_bytes=4 * GIB))
        scheduler.set_nodes([Node(8, 0, 9 * GIB)])
        assert len(open_all(scheduler, "more")) == 1


def test_more_than_any_node_has_is_refused_at_once(bench):
    nodes = [Node(2, 0, 9 * GIB)] * 4
    with (
        pytest.raises(InputError, match="needs a GPU"),
        scheduling(bench, bench.space(), nodes, gpus_per_run=1) as each,
    ):
        open_all(each)
    space = bench.space(envs=[{"id": "CartPole-v1", "workers": 2}])
    with pytest.raises(InputError, match="needs 3 CPUs"), scheduling(bench, space, nodes) as each:
        open_all(each)


def test_workers_that_never_start_stop_the_sweep(bench):
    with (
        pytest.raises(SweepStopped, match="do not start"),
        scheduling(bench, bench.space(), [Node(1, 0, GIB)]) as each,
    ):
        for slot in map(str, range(20)):
            each.open_slot(slot)
            each.lose(slot, "it crashed")


def test_kinds_of_run_take_turns_and_never_share_a_worker(bench):
    envs = ["tmaze", {"id": "CartPole-v1", "workers": 1}]
    archs = {"ours": {"core": "none"}, "theirs": {"core": "none", "engine": "rllib"}}
    assert all(plan.has_result for plan in bench.run(bench.space(envs=envs, archs=archs)))
    assert ResourceRequest("fused", 1, 0, 0).bundles() != ResourceRequest("rllib", 1, 0, 0).bundles()


def test_a_shape_is_rarely_compiled_twice(bench):
    envs = ["repeat_previous", "repeat_first", "tmaze", "memory_chain"]
    bench.run(bench.space("test.seeds=5", envs=envs))
    shapes = {run.spec.config.shape_key() for _, run in bench.started}
    compiled = {(worker, run.spec.config.shape_key()) for worker, run in bench.started}
    assert len({worker for worker, _ in bench.started}) == 2
    assert len(shapes) == 12 and len(compiled) <= 14  # first come, first served would compile nearly 24


def test_a_cluster_job_holds_the_code_once_and_no_path_of_the_driver(bench):
    space = replace(bench.space(), user_files={"maze.py": b"size = 3"}, folder=bench.root)
    bench.run(space, cpus=1, address="auto")
    assert [bool(job.user_files) for job in bench.jobs] == [True] + [False] * 17
    assert not any(bytes(bench.root) in pickle.dumps(job) for job in bench.jobs)


def test_code_is_frozen_at_the_launch_and_data_beside_it_stays_in_reach(tmp_path):
    (tmp_path / "lab/spaces").mkdir(parents=True)
    (tmp_path / "lab/maze.py").write_text("edited since")
    (tmp_path / "lab/walls.txt").write_text("###")
    job = Job((), 1.0, user_files={"../maze.py": b"as launched"}, space_folder=str(tmp_path / "lab/spaces"))
    root = unpack_user_files(job, tmp_path / "worker")
    assert (root / "../maze.py").resolve().is_relative_to(tmp_path / "worker")
    assert (root / "../maze.py").read_text() == "as launched"
    assert (root / "../walls.txt").read_text() == "###"
    assert unpack_user_files(replace(job, user_files={}), tmp_path / "worker") == root


def test_a_gpu_that_tensorflow_cannot_see_stops_the_sweep(bench, monkeypatch):
    monkeypatch.setattr("tensorflow.config.list_logical_devices", lambda kind: [])
    with scheduling(bench, bench.space(), [Node(1, 1, 9 * GIB)], gpus_per_run=0.5) as scheduler:
        open_all(scheduler)
        update = Runner(scheduler.claim("0", WorkerState()), bench.root / "worker").advance()
        with pytest.raises(SweepStopped, match="sees no GPU"):
            scheduler.report("0", update)
    assert bench.rows("SELECT * FROM runs WHERE status = 'failed'") == []


def test_plain_reaches_the_engine_is_recorded_and_may_change_on_a_resume(bench):
    space, seen = bench.space("search.trials=2"), {}
    bench.script = lambda spec: seen.setdefault(spec.run_id, spec.plain) * 0.0
    bench.run(space, cpus=1, events=9 * 3, plain=True)
    bench.run(space)
    assert sorted(seen.values()) == [False] * 5 + [True] * 3
    assert dict(bench.rows("SELECT run_id, machine ->> 'plain' FROM runs")) == seen
    bench.run(space, "fresh")
    assert bench.results() == bench.results("fresh")


def test_packs_hold_one_shape_and_phase_and_change_no_result(bench):
    archs = {"slow": {"core": "none", "train": {"gamma": 0.9}}, "fast": {"core": "none"}, "gru": {"core": "gru"}}
    space = bench.space("search.batch=3", "search.prune.grace_steps=256", archs=archs)
    bench.run(space, "single")
    bench.run(space, pack=5, backend="jax", events=12)
    before_the_kill = bench.jobs
    bench.run(space, pack=5, backend="jax")
    jobs = before_the_kill + bench.jobs
    assert bench.results() == bench.results("single")
    assert all(len({(run.spec.config.shape_key(), run.spec.phase) for run in job.runs}) == 1 for job in jobs)
    assert max(len(job.runs) for job in jobs) == 5
    assert any(len({run.spec.arch for run in job.runs}) == 2 for job in jobs)
    assert bench.rows("SELECT DISTINCT machine ->> 'backend', machine ->> 'pack' FROM runs") == [("jax", 5)]
    assert ("pruned",) in bench.rows("SELECT status FROM runs")


def test_a_thousand_runs_make_one_pack(bench):
    search = {"trials": 500, "seeds": 2, "sampler": "random"}
    bench.run(bench.space(archs={"mlp": {"core": "none"}}, search=search, steps=128), cpus=1, pack=1000)
    assert [len(job.runs) for job in bench.jobs] == [1000, 2]


def test_a_run_that_kills_its_process_does_not_cost_its_packmates_on_gymnasium(bench):
    space = bench.space("train.lr=0.01", "test.seeds=3", envs=["CartPole-v1"], archs={"mlp": {"core": "none"}})
    bench.run(space, pack=3, dies=lambda run: run.spec.seed == bench.started[0][1].spec.seed)
    assert sorted(bench.rows("SELECT status FROM runs")) == [("done",), ("done",), ("failed",)]
    assert {job.pack for job in bench.jobs} == {3}


def test_a_pack_is_chosen_to_fit_the_workers_gpu_and_the_runs_that_are_ready(bench):
    space = bench.space("search.trials=40", "search.sampler=random", envs=["tmaze"], archs={"mlp": {"core": "none"}})
    (task,), gymnasium = space.cells, bench.space(envs=["CartPole-v1"]).cells[0]
    small, large = (WorkerState(gpu_bytes=runs * task.footprint.plain_size + 1000) for runs in (100, 10_000))
    with scheduling(bench, space, [Node(2, 2, 9 * GIB)], gpus_per_run=0.5, backend="jax") as scheduler:
        open_all(scheduler)
        jobs = [scheduler.claim("0", small), scheduler.claim("1", large)]
    assert [(job.pack, len(job.runs)) for job in jobs] == [(30, 30), (40, 10)]
    on_gpu = LaunchOptions(gpus_per_run=0.5, backend="jax")
    assert pack_size(task, 8, replace(on_gpu, pack=64)) == 64
    assert pack_size(gymnasium, 8, on_gpu) == pack_size(task, 8, LaunchOptions(backend="jax")) == 1


def test_a_pack_that_cannot_fit_names_the_flag(bench):
    with (
        pytest.raises(InputError, match="Lower --pack"),
        scheduling(bench, bench.space(), [Node(1, 0, GIB, 2 * GIB)], pack=60_000),
    ):
        pass
