"""Training speed on gymnax's memory chain as a share of that on ours, in CPU time, with the two taking turns.

KERAS_BACKEND=jax python benchmarks/gymnax_speed.py
"""

import statistics
import time

from sweeps.engines import start
from sweeps.engines.fused.trainer import FusedRun
from sweeps.spec import RunConfig, RunSpec

TRAIN = {"num_envs": 32, "rollout_length": 64, "max_seq_len": 32, "num_minibatches": 8}  # the preset's batch
CORES = {"none": {}, "lstm": {"size": 64}}
TURNS, ITERATIONS = 9, 6


def warm_run(env: str, core: str) -> FusedRun:
    config = RunConfig(steps=10**9, env={"id": env}, core=core, core_options=CORES[core], train=TRAIN)
    run = start(RunSpec(arch=core, env=env, phase="test", trial=0, seed=0, config=config))
    run.train()
    return run


def speed(run: FusedRun) -> float:
    started = time.process_time()
    for _ in range(ITERATIONS):
        run.train()
    return ITERATIONS * run.config.train.batch_steps / (time.process_time() - started)


if __name__ == "__main__":
    for core in CORES:
        runs = warm_run("memory_chain", core), warm_run("gymnax:MemoryChain-bsuite", core)
        ours, theirs = zip(*([speed(run) for run in runs] for _ in range(TURNS)), strict=True)
        ratios = sorted(b / a for a, b in zip(ours, theirs, strict=True))
        print(
            f"{core}: ours {statistics.median(ours):,.0f} and gymnax's {statistics.median(theirs):,.0f} steps/s, "
            f"ratio {statistics.median(ratios):.2f} (from {ratios[0]:.2f} to {ratios[-1]:.2f})"
        )
