"""Training speed, and the default sweep's time, beside those of an earlier commit.

python benchmarks/against_release.py [speed] [sweep] [--commit ba1bc96]    # exits with 1 beyond a limit
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from itertools import product
from pathlib import Path
from statistics import median

from sweeps.engines import KEEP_FREED_MEMORY

HERE = Path(__file__).parents[1]
LEAST_SPEED = 0.9
MOST_TIME = 3.0
TURNS = 21

# This runs in either checkout. For each line that it reads, it trains for a third of a second and prints its speed.
TRAINER = """
import os, sys
os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
from sweeps.engines import start
from sweeps.spec import RunConfig, RunSpec
config = RunConfig(steps=10**9, core=sys.argv[1], env={"id": sys.argv[2]})
trainer = start(RunSpec(arch="", env="", phase="test", trial=0, seed=0, config=config))
for _ in sys.stdin:
    first = last = trainer.train()
    while last.seconds - first.seconds < 1 / 3:
        last = trainer.train()
    print((last.steps - first.steps) / (last.seconds - first.seconds), flush=True)
"""


def environment(checkout: Path, cache: Path) -> dict[str, str]:
    return os.environ | {"PYTHONPATH": str(checkout), "XDG_CACHE_HOME": str(cache), "TF_CPP_MIN_LOG_LEVEL": "3"}


def speeds(release: Path, scratch: Path, core: str, env: str) -> list[list[float]]:
    """Ours and the release's, at each turn. They alternate, so that a drift in the machine's speed touches both."""

    def turn(trainer: subprocess.Popen) -> float:
        print(file=trainer.stdin, flush=True)
        return float(trainer.stdout.readline())

    command = [sys.executable, "-P", "-c", TRAINER, core, env]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    environments = [environment(HERE, scratch) | KEEP_FREED_MEMORY, environment(release, scratch)]
    with ExitStack() as stack:
        trainers = [stack.enter_context(subprocess.Popen(command, env=each, **pipes)) for each in environments]
        return [[turn(trainer) for trainer in trainers] for _ in range(TURNS)]


def speed_holds(release: Path, scratch: Path) -> bool:
    ratios = []
    for core, env in product(["lstm", "gtrxl"], ["repeat_previous", "stateless_cartpole"]):
        turns = speeds(release, scratch, core, env)
        ratios.append(median(ours / theirs for ours, theirs in turns))
        rate = median(ours for ours, _ in turns)
        print(f"{core} on {env}: {rate:,.0f} steps a second, {ratios[-1]:.2f} of the release's", flush=True)
    return min(ratios) >= LEAST_SPEED


def sweep_seconds(checkout: Path, cache: Path) -> float:
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, checkout / "sweeps/run.py", "--space", "gtrxl_vs_lstm", "--out", out]
        started = time.monotonic()
        subprocess.run(command, env=environment(checkout, cache), stdout=subprocess.DEVNULL, check=True)
        return time.monotonic() - started


def sweep_holds(release: Path, scratch: Path) -> bool:
    """Each runs its own default sweep, with an empty cache."""
    released, ours = sweep_seconds(release, scratch / "theirs"), sweep_seconds(HERE, scratch / "ours")
    print(f"The release's sweep takes {released:.0f} s, and ours {ours:.0f} s: {ours / released:.2f} times that")
    return ours / released <= MOST_TIME


def main() -> int:
    checks = {"speed": speed_holds, "sweep": sweep_holds}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checks", nargs="*", default=list(checks))
    parser.add_argument("--commit", default="ba1bc96")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as release, tempfile.TemporaryDirectory() as scratch:
        archive = subprocess.check_output(["git", "archive", args.commit], cwd=HERE)
        subprocess.run(["tar", "-x", "-C", release], input=archive, check=True)
        results = [checks[name](Path(release), Path(scratch)) for name in args.checks]
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
