"""How often a report calls a core better than its twin, when a screen chose each one's size.

python benchmarks/screened_twins.py [--reports 40]

The real screen, protocol, store and verdicts run on recorded runs in place of training. Each of the twins gets a
random one of the recorded runs of its size, from the configuration with the nearest learning rate.
"""

import argparse
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd

import analysis
from analysis import tables
from sweeps.search.options import LaunchOptions
from sweeps.search.resources import ResourceRequest
from sweeps.search.sweep import launch
from sweeps.search.training import Outcome, RunUpdate, Update
from sweeps.search.worker import WorkerState
from sweeps.space import Probe, load_space

RECORDED = pd.read_csv(Path(__file__).with_name("recorded_runs.csv"))
TWIN = {"core": "lstm", "size": {"choice": [32, 64]}}


def replay(runs: pd.DataFrame, seed: int, probe: Probe) -> pd.DataFrame:
    """The pairs of one report on which there is a verdict."""
    random, low, high = np.random.default_rng(seed), *runs[["low", "high"]].iloc[0].tolist()
    document = {"preset": None, "seed": seed, "steps": 2048, "archs": {"a": TWIN, "b": TWIN}, "screen": True}
    document |= {"envs": [{"id": "repeat_previous", "args": {"delay": 1}, "score_range": [-1, 1]}]}
    space = load_space(document | {"train": {"lr": {"loguniform": [5e-4, 1e-2]}}}, probe=probe)
    with tempfile.TemporaryDirectory() as folder:
        with launch(space, Path(folder), LaunchOptions(), "") as stages:
            while job := stages.scheduler.start_job(ResourceRequest("fused", 1, 0, 0), WorkerState()):
                spec = job.runs[0].spec
                sized = runs[runs["size"] == spec.config.core_options.get("size", 64)]
                distance = np.abs(np.log(sized.lr / spec.config.train.lr))
                score = 2 * (random.choice(sized.score[distance == distance.min()]) - low) / (high - low) - 1
                stages.scheduler.record(Update({spec.run_id: RunUpdate(outcome=Outcome("done", score))}))
        return tables.pairs(analysis.load(folder, curves=False)).query("verdict != 'unclear' and env != 'all'")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reports", type=int, default=40, help="for each recorded cell")
    reports, rows = parser.parse_args().reports, []
    with closing(Probe(Path.cwd())) as probe:
        for index, ((env, arch), runs) in enumerate(RECORDED.groupby(["env", "arch"])):
            for seed in range(index * reports, (index + 1) * reports):
                pairs = replay(runs, seed, probe)
                twins = pairs[pairs.arch_a.str[0] != pairs.arch_b.str[0]]
                rows.append((env, arch, len(twins) > 0, (twins.shape_a == twins.shape_b).any()))
    table = pd.DataFrame(rows, columns=["env", "arch", "any_verdict", "at_one_size"])
    print(table.groupby(["env", "arch"]).mean(), table.mean(numeric_only=True), sep="\n")
