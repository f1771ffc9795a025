"""The host's work for one iteration of a pack: all that happens between its compiled calls.

python benchmarks/pack_overhead.py [--pack 256]    # exits with 1 above the limit
"""

import argparse
import os
import sys
import time
from statistics import median
from typing import Any

from sweeps.backends import backend_variables

os.environ |= backend_variables("jax")

from sweeps.engines.fused.trainer import FusedRun, FusedTrainer
from sweeps.spec import RunConfig, RunSpec

# isort: split
from archs import backend

MOST_SECONDS = 0.002
CALLS = 5


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--pack", type=int, default=256)
    size = parser.parse_args().pack
    config = RunConfig.model_validate({"steps": 10**9, "core": "lstm", "env": {"id": "repeat_previous"}})
    runs = [FusedRun(RunSpec(arch="", env="", phase="test", trial=0, seed=s, config=config)) for s in range(size)]
    trainer, compiled, held = FusedTrainer(runs, size), [], []
    program = trainer.programs.train

    def timed(*arguments: Any) -> Any:
        started = time.perf_counter()
        backend.wait_for(result := program(*arguments))
        compiled.append(time.perf_counter() - started)
        held.append(result)  # on a CPU, freeing the device's buffers would count as the host's work
        return result

    trainer.programs.train = timed
    trainer.train(runs)
    on_host = []
    for _ in range(CALLS):  # of one iteration each, which is the worst case
        started = time.perf_counter()
        trainer.train(runs)
        on_host.append(time.perf_counter() - started - compiled[-1])
    print(f"A pack of {size}: {1000 * median(on_host):.1f} ms on the host, and {compiled[-1]:.1f} s compiled")
    return int(median(on_host) > MOST_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
