"""A sweep without Ray: the real store, plans, scheduler and runner, with workers that act in a random order."""

import math
import random
from itertools import count

import pytest

from analysis.store import reading
from sweeps import engines
from sweeps.engines.protocol import Alone, Evaluation, ExtraScore, Progress
from sweeps.search.deadline import Deadline
from sweeps.search.logs import logging_to
from sweeps.search.options import LaunchOptions
from sweeps.search.resources import Node
from sweeps.search.sweep import launch
from sweeps.search.training import Runner
from sweeps.search.worker import WorkerState
from sweeps.space import load_space

SPACE = {
    "name": "demo",
    "preset": None,
    "steps": 8 * 128,
    "checkpoint_seconds": 1e-9,
    "envs": ["repeat_previous"],
    "train": {"lr": {"loguniform": [1e-5, 1e-1]}, "num_envs": 8, "rollout_length": 16, "max_seq_len": 8},
    "archs": {"mlp": {"core": "none"}, "gru": {"core": "gru", "size": {"choice": [8, 16]}}},
    "search": {"trials": 7},
    "test": {"seeds": 2},
}


def peaked(spec):
    """Best at a learning rate of 0.01, with a little noise from the seed."""
    return 1 - abs(math.log10(spec.config.train.lr) + 2) / 4 + random.Random(spec.seed).uniform(-0.01, 0.01)


class ScriptedTrainer:
    """Its return climbs in a straight line to `script(spec)`."""

    params = 10
    learns_in = None  # iterations, if not the whole run

    def __init__(self, script, spec, checkpoint):
        self.spec, self.final, self.iteration = spec, script(spec), int(checkpoint or 0)

    @property
    def finished(self):
        return self.iteration >= self.spec.config.iterations

    def train(self):
        self.iteration += 1
        mean = self.final * min(self.iteration / (self.learns_in or self.spec.config.iterations), 1)
        return Progress(self.iteration * self.spec.config.train.batch_steps, float(self.iteration), 1, mean, mean, 0.0)

    def checkpoint(self):
        return None if self.iteration % 3 else str(self.iteration).encode()

    def evaluate(self):
        return Evaluation(self.final, (ExtraScore("info", "success", -self.final),))

    def policy_files(self):
        return {"weights": str(self.spec.seed).encode()}

    def close(self):
        pass


class Bench:
    def __init__(self, root, probe):
        self.root, self.probe = root, probe
        self.script, self.trainer = peaked, ScriptedTrainer
        self.started = []  # (worker, assignment) for each run of the latest launch
        self.jobs = []
        self.clock = 0  # seconds since the latest launch, of which an iteration takes one

    def space(self, *overrides, quick=False, **keys):
        return load_space(SPACE | keys, overrides, quick, probe=self.probe)

    def run(self, space, out="out", cpus=2, order=0, events=math.inf, dies=lambda run: False, **options):
        """Sweep until nothing is left, or as if killed after some events. Returns the plans."""
        self.clock = 0
        chance, ids = random.Random(order), map(str, count())
        self.started, self.jobs, idle, slots, runners = [], [], [], {}, {}
        folder, command = self.root / out, "memsweep run --space demo"
        with launch(space, folder, LaunchOptions(**options), command, cpus) as stages, logging_to(folder):
            scheduler = stages.scheduler
            scheduler.set_nodes([Node(cpus, 0, 1e12)])
            while scheduler.unfinished and events > 0:
                events -= 1
                stages.watch_clock()
                if not scheduler.unfinished:
                    break
                while scheduler.open_slot(slot := next(ids)):
                    slots[slot] = idle.pop() if idle else f"worker{slot}"
                slot = chance.choice(list(slots))
                if slot not in runners:
                    shapes = {run.spec.config.shape_key() for by, run in self.started if by == slots[slot]}
                    if job := scheduler.claim(slot, WorkerState(tuple(shapes))):
                        self.jobs.append(job)
                        self.started += [(slots[slot], run) for run in job.runs]
                        runners[slot] = job, Runner(job, self.root / "workers" / slots[slot])
                    elif slot not in scheduler.slots:
                        del slots[slot]
                elif dies(runners[slot][0].runs[0]):
                    scheduler.lose(slot, "It was killed.")
                    del slots[slot], runners[slot]
                else:
                    update = runners[slot][1].advance()
                    self.clock += sum(len(run.points) for run in update.runs.values()) / cpus
                    scheduler.report(slot, update)
                    if update.is_last:
                        idle.append(slots.pop(slot))
                        del runners[slot]
            self.missing = stages.close() if events > 0 else None
        return stages.plans

    def rows(self, query, out="out"):
        with reading(self.root / out) as db:
            return [tuple(row) for row in db.execute(query)]

    def results(self, out="out"):
        return stored_results(self.root / out)


def stored_results(folder):
    """All that counts in a store, timings aside."""
    runs = (
        "run_id, arch, env, phase, trial, seed, status, steps, score, auc, params, config, draw, error, policy, notes"
    )
    curves = "run_id, curves.steps, episodes, return_mean, return_last100, replay_error"
    with reading(folder) as db:
        return [
            sorted(map(tuple, db.execute(f"SELECT {columns} FROM {tables} WHERE NOT superseded")))
            for columns, tables in [(runs, "runs"), (curves, "curves JOIN runs USING (run_id)")]
        ]


@pytest.fixture(scope="session")
def probe(_lasting_probe):
    return _lasting_probe


@pytest.fixture
def bench(tmp_path, probe, monkeypatch):
    made = Bench(tmp_path, probe)
    monkeypatch.setattr(engines, "start", lambda spec, checkpoint: ScriptedTrainer(made.script, spec, checkpoint))
    monkeypatch.setattr(engines, "pack", lambda runs, size: Alone())
    monkeypatch.setattr(Deadline, "elapsed", property(lambda _: made.clock))
    return made


@pytest.fixture
def results_of():
    return stored_results
