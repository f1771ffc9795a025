"""A sweep's estimated memory against its peak, and how large a worker gets over many shapes or with a leak.

python benchmarks/memory.py [WORKLOAD ...]
"""

import json
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from sweeps.search.options import LaunchOptions
from sweeps.search.resources import DRIVER_BYTES, estimate_memory
from sweeps.space import load_space

MOST_ERROR = 1.5  # of the estimate, as a ratio either way
LARGEST_WORKER = 2.5e9

ENVIRONMENTS = """
import gymnasium, numpy
LEAKED = []

class Camera(gymnasium.Env):
    action_space = gymnasium.spaces.Discrete(4)

    def __init__(self, shape=(1,), leak=0):
        self.observation_space, self.leak = gymnasium.spaces.Box(0, 255, tuple(shape), numpy.uint8), leak

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        LEAKED.append(b"x" * self.leak)
        return self.observation_space.sample(), 0, self.np_random.random() < 0.1, False, {}
"""


def camera(**args: Any) -> list[dict[str, Any]]:
    return [{"id": "cameras.py:Camera", "args": args}]


SHARED = {"preset": None, "steps": 8192, "archs": ["lstm"], "test": {"seeds": 1, "episodes": 16}}
ESTIMATED: dict[str, dict[str, Any]] = {
    "vector": {"envs": ["stateless_cartpole"]},
    "wide": {"envs": ["stateless_cartpole"], "archs": {"lstm": {"size": 2048}}, "steps": 4096},
    "image": {"envs": camera(shape=[84, 84, 4])},
    "large_image": {"envs": camera(shape=[210, 160, 3]), "steps": 4096},
    "rllib": {"envs": ["stateless_cartpole"], "engine": "rllib"},
}
GROWING: dict[str, dict[str, Any]] = {
    "shapes": {"envs": ["repeat_previous"], "archs": {"gtrxl": {"size": {"grid": [*range(8, 128, 2)]}}}, "steps": 2048},
    "leaking_runs": {"envs": camera(leak=40_000), "test": {"seeds": 20, "episodes": 16}},  # 0.33 GB a run
    "leaking_run": {"envs": camera(leak=20_000), "steps": 250_000},  # 5 GB in one run
}


def resident(processes: list[psutil.Process]) -> int:
    """Proportional set size, which counts a shared library once."""
    total = 0
    for process in processes:
        with suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total


def peaks(space: Path) -> tuple[int, int]:
    """Of the worker with its training process, and of the whole sweep."""
    script = Path(__file__).parents[1] / "sweeps/run.py"
    options = ["--space", space, "--out", space.with_suffix(""), "--cpus", "1"]
    driver, worker, whole = psutil.Popen([sys.executable, script, *options], stdout=2), 0, 0
    while driver.poll() is None:
        with suppress(psutil.Error):
            everyone = [driver, *driver.children(recursive=True)]
            for actor in (each for each in everyone if each.name().startswith("ray::Worker")):
                worker = max(worker, resident([actor, *actor.children(recursive=True)]))
            whole = max(whole, resident(everyone))
        time.sleep(0.05)
    if driver.returncode:
        raise SystemExit(f"The sweep {space.stem} failed.")
    return worker, whole


def main() -> int:
    workloads, holds = ESTIMATED | GROWING, True
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "cameras.py").write_text(ENVIRONMENTS)
        for name in sys.argv[1:] or workloads:
            space = Path(folder, f"{name}.json")
            space.write_text(json.dumps(SHARED | workloads[name]))
            worker, whole = peaks(space)
            line = f"{name}: the worker took {worker / 1e9:.2f} GB and the sweep {whole / 1e9:.2f}"
            if name in ESTIMATED:
                estimate = estimate_memory(load_space(space).cells[0], LaunchOptions())
                line += f", against {estimate / 1e9:.2f} and {(estimate + DRIVER_BYTES) / 1e9:.2f} estimated"
                ratios = estimate / worker, (estimate + DRIVER_BYTES) / whole
                holds &= all(1 / MOST_ERROR <= ratio <= MOST_ERROR for ratio in ratios)
            else:
                holds &= worker <= LARGEST_WORKER
            print(line, flush=True)
    return int(not holds)


if __name__ == "__main__":
    sys.exit(main())
