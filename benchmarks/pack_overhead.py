"""The Python work of one iteration of a pack: all that happens between its compiled calls.

python benchmarks/pack_overhead.py [--pack 256]    # exits with 1 above the limit
"""

import argparse
import os
import sys
import time
from collections.abc import Callable
from statistics import median
from typing import Any

from sweeps.backends import backend_variables

os.environ |= backend_variables("jax")

from sweeps.engines.fused.pack import TaskPack
from sweeps.engines.fused.trainer import FusedTrainer
from sweeps.spec import RunSpec
from sweeps.speed.points import workloads

# isort: split
from archs import backend

MOST_SECONDS = 0.025
ITERATIONS = 3


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--pack", type=int, default=256)
    size = parser.parse_args().pack
    config = workloads(None, ["lstm"], ["repeat_previous"], [], "jax")[1][0].config({})
    runs = [FusedTrainer(RunSpec(arch="", env="", phase="test", trial=0, seed=s, config=config)) for s in range(size)]
    pack, compiled, held = TaskPack(runs, size), [], []

    def timed(program: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            started = time.perf_counter()
            backend.wait_for(result := program(*arguments))
            compiled.append(time.perf_counter() - started)
            held.append(result)  # on a CPU, freeing the device's buffers would count as Python's work
            return result

        return call

    pack.programs.roll_out, pack.programs.update = timed(pack.programs.roll_out), timed(pack.programs.update)
    for _ in range(2):  # to compile, and to make both sets of arrays for the noise
        pack.train(runs)
    in_python = []
    for _ in range(ITERATIONS):
        compiled.clear()
        started = time.perf_counter()
        pack.train(runs)
        in_python.append(time.perf_counter() - started - sum(compiled))
    print(f"A pack of {size}: {1000 * median(in_python):.1f} ms of Python, and {sum(compiled):.1f} s compiled")
    return int(median(in_python) > MOST_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
