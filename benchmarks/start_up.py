"""How long a worker that has already trained takes to start on a new shape, and on a new seed and learning rate.

python benchmarks/start_up.py    # on one core, with the reference workload; exits with 1 if a new seed is slow
"""

import os
import sys
import time
from contextlib import closing
from statistics import median

from sweeps.engines import start
from sweeps.spec import RunConfig, RunSpec
from sweeps.speed.points import workloads

REPEATS = 3
SEED_LIMIT = 0.5


def seconds_to_first_step(config: RunConfig, seed: int, lr: float) -> float:
    config = config.model_copy(update={"train": config.train.model_copy(update={"lr": lr})})
    started = time.perf_counter()
    with closing(start(RunSpec(arch="", env="", phase="test", trial=0, seed=seed, config=config))) as trainer:
        training = trainer.train().seconds
        return time.perf_counter() - started - training


def main() -> int:
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    _, cells = workloads(None, None, None, [])
    seconds_to_first_step(RunConfig.model_validate({"steps": 1, "env": {"id": "tmaze"}, "core": "gru"}), 0, 1e-3)
    from sweeps.engines.fused.programs import forget_programs

    timings: dict[int, list[tuple[float, float]]] = {index: [] for index in range(len(cells))}
    for _ in range(REPEATS):
        for index, cell in enumerate(cells):
            forget_programs()
            config = cell.config({})
            timings[index].append((seconds_to_first_step(config, 0, 1e-3), seconds_to_first_step(config, 1, 2e-3)))
    holds = True
    for cell, pairs in zip(cells, timings.values(), strict=True):
        shapes, seeds = zip(*pairs, strict=True)
        print(
            f"{cell.arch} on {cell.env}: a new shape {median(shapes):.1f} s ({min(shapes):.1f} to {max(shapes):.1f}), "
            f"a new seed and learning rate {median(seeds):.2f} s (at most {max(seeds):.2f})"
        )
        holds &= median(seeds) <= SEED_LIMIT
    return int(not holds)


if __name__ == "__main__":
    sys.exit(main())
