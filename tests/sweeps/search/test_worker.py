"""A real training process, watched from outside."""

from contextlib import closing
from functools import partial
from pathlib import Path

import psutil
import pytest

from archs.compile_cache import shared_folder
from sweeps.activity import Stage
from sweeps.search.resources import MIB
from sweeps.search.training import Assignment, Job
from sweeps.search.worker import MOST_REWINDS, Worker
from sweeps.spec import RunConfig, RunSpec

SAVED_POLICY = Path(__file__).parents[2] / "archs/policies_format_1/none"
TINY = {"num_envs": 4, "rollout_length": 8, "max_seq_len": 8, "num_epochs": 1, "num_minibatches": 1}
SIMULATOR = b"""
import os, time
import gymnasium as gym
LEAKED = []

class Simulator(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)

    def __init__(self, seconds=0, leak=0, dies=False, ballast=0):
        self.seconds, self.leak, self.dies = seconds, leak, dies
        LEAKED[:1] = LEAKED[:1] or [b"x" * ballast]

    def reset(self, seed=None, options=None):
        return 0, {}

    def step(self, action):
        time.sleep(self.seconds)
        LEAKED.append(b"x" * self.leak)
        if self.dies:
            os._exit(7)
        return 0, os.getpid(), True, False, {}
"""


def run_on(worker, iterations=1, stall_seconds=None, engine="fused", epochs=1, policy=None, **args):
    """A run's updates. Its rewards are the id of the process that trained it."""
    env, test = {"id": "simulator.py:Simulator", "args": args}, {"episodes": 4}
    config = RunConfig(
        engine=engine,
        core="none",
        env=env,
        steps=32 * iterations,
        train=TINY | {"reward_scale": 1e-6, "num_epochs": epochs},
        evaluation=test,
    )
    spec = RunSpec(arch="a", env="e", phase="search", trial=0, seed=0, config=config)
    runs = (Assignment(spec, policy=policy),)
    worker.assign(Job(runs, 60, user_files={"simulator.py": SIMULATOR}, stall_seconds=stall_seconds))
    updates = [worker.advance()]
    while not updates[-1].is_last:
        updates.append(worker.advance())
    return updates


@pytest.fixture(scope="module")
def worker(tmp_path_factory):
    with closing(Worker(tmp_path_factory.mktemp("worker"))) as shared:
        yield shared


@pytest.fixture
def run(worker):
    return partial(run_on, worker)


def points_of(updates):
    return [point for update in updates for run in update.runs.values() for point in run.points]


def outcome_of(updates):
    (run,) = updates[-1].runs.values()
    return run.outcome


def processes_of(updates):
    return {round(point.return_mean) for point in points_of(updates)}


def test_a_slow_simulator_is_safe_and_a_hung_one_costs_its_run(run):
    slow = run(seconds=0.3, stall_seconds=4)  # an iteration takes 9.6 seconds
    assert outcome_of(slow).status == "done"
    assert {Stage.COMPILING, Stage.TRAINING, Stage.EVALUATING} <= {update.stage for update in slow}
    hung = outcome_of(run(seconds=10**6, stall_seconds=4))
    assert hung.status == "failed" and "while training, in step (simulator.py, line 17)" in hung.error
    assert not psutil.pid_exists(*processes_of(slow))


def test_a_process_that_starts_large_is_kept_until_it_has_grown_too_much(run, worker):
    args = {"leak": 2 * MIB, "ballast": 1024 * MIB}  # as large from the start as CUDA makes it
    first = run(1, **args)
    assert worker.shapes
    leaking = run(11, **args)
    assert not worker.shapes
    assert processes_of(first) == processes_of(leaking) != processes_of(run(1))


def test_a_shape_that_comes_back_is_loaded_from_disk_and_in_the_end_kept(tmp_path):
    def entries():
        return {path: path.stat().st_ino for path in shared_folder().iterdir()}

    with closing(Worker(tmp_path)) as worker:
        first = [run_on(worker, epochs=epochs) for epochs in (2, 3)]
        saved = entries()
        again = [run_on(worker, epochs=epochs, iterations=epochs) for epochs in (2, 3) * (MOST_REWINDS - 2) + (2,)]
        assert saved and entries() == saved
        assert len({process for updates in first + again for process in processes_of(updates)}) == len(first + again)
        run_on(worker, epochs=3)
        assert len(worker.shapes) == 2


def test_a_process_in_which_tensorflow_has_run_is_never_forked(tmp_path):
    """As when evaluations are added to a sweep of both engines. The fork would wait for ever for TensorFlow."""
    with closing(Worker(tmp_path)) as worker:
        run_on(worker, engine="rllib", policy=SAVED_POLICY)  # its network is built, though it does not suit the task
        (process,) = processes_of(run_on(worker))
        assert psutil.Process(process).parent().num_threads() == 2  # one waits for the fork, one watches the worker


def test_a_run_that_leaks_goes_on_from_a_checkpoint_in_a_new_process(run):
    updates = run(iterations=5, seconds=0.035, leak=10 * MIB)
    assert [point.steps for point in points_of(updates)] == [32, 64, 96, 128, 160]
    assert len(processes_of(updates)) == 2 and "Resumed from a checkpoint" in outcome_of(updates).notes[0]


@pytest.mark.parametrize("engine", ["fused", "rllib"])
def test_a_process_that_dies_is_lost_and_not_failed(run, engine):
    last = run(engine=engine, dies=True)[-1]
    assert not last.all_ended and "exit code 7" in last.lost
