"""How `finished/`, `interrupted/` and `expected.json` were made. They stand for what users have saved, so they are
never made again. This ran in its own folder, with commit ba1bc96 on PYTHONPATH. `default_sweep/` is that commit's
`results/reference/gtrxl_vs_lstm`, and `pleines_poc/` its folder of that name.
"""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
from released_envs import Echo, draw

import analysis
import archs
from sweeps.search.launch import Launch, launched
from sweeps.search.plan import CellPlan
from sweeps.search.resources import Demand
from sweeps.search.runner import Runner
from sweeps.space import load_space


def sweep(name, out, interrupt=False):
    """With `interrupt`, each cell's last test run stops halfway, at a checkpoint."""
    space = load_space(f"{name}.yaml")
    plans = [CellPlan(space, cell) for cell in space.cells]
    launch = Launch(f"memsweep run --space {name}.yaml --out {name}")
    with launched(space, plans, out, launch) as coordinator, tempfile.TemporaryDirectory() as scratch:
        ledger = coordinator._ledger
        ledger._code_root = Path()  # in place of this machine's path
        while job := coordinator.start_job(Demand("fused", 1, 0, 0)):
            runner = Runner(job, Path(scratch))
            for _ in range(2 if interrupt and job.spec.seed == plans[0].test_seeds[-1] else job.spec.config.iterations):
                if job.spec.run_id in coordinator.active:
                    coordinator.record(job.spec.run_id, runner.advance())
        ledger.interrupt_all()
    for copy in ("logs", "tensorboard"):
        shutil.rmtree(out / copy)
    for file in ("optuna.log", ".lock"):
        (out / file).unlink(missing_ok=True)


def actions(run):
    env, random = Echo(**json.loads(run.config)["env"]["args"]), np.random.default_rng(0)
    policy = archs.load_policy(Path("finished", run.policy), deterministic=True)
    return [np.ravel(policy.act(draw(env.observation_space, random))).item() for _ in range(6)]


if __name__ == "__main__":
    sweep("finished", Path("finished"))
    sweep("interrupted", Path("interrupted"), interrupt=True)
    with tempfile.TemporaryDirectory() as scratch:
        resumed = shutil.copytree("interrupted", Path(scratch, "resumed"))
        sweep("interrupted", resumed)
        expected = {"resumed": {run.run_id: run.score for run in analysis.load(resumed).runs.itertuples()}}
    expected["actions"] = {run.run_id: actions(run) for run in analysis.load("finished").runs.itertuples()}
    Path("expected.json").write_text(json.dumps(expected) + "\n")
