"""Times two commits in turns: their training speed, and their default sweeps.

    python benchmarks/two_commits.py OLD [NEW] [--checks speed sweep]

Without NEW it takes the working tree. Exits with 1 if NEW is beyond a limit.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from itertools import product
from pathlib import Path
from statistics import median

HERE = Path(__file__).parents[1]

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
# What a sweep gives its workers. It must be set before they start, and the first release has none.
WORKER_VARIABLES = "import json, sweeps.engines as e; print(json.dumps(getattr(e, 'KEEP_FREED_MEMORY', {})))"


def checkout(commit: str | None, folder: Path) -> Path:
    if commit is None:
        return HERE
    folder.mkdir()
    archive = subprocess.check_output(["git", "archive", commit], cwd=HERE)
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return folder


def environment(code: Path, cache: str) -> dict[str, str]:
    return os.environ | {"PYTHONPATH": str(code), "XDG_CACHE_HOME": cache, "TF_CPP_MIN_LOG_LEVEL": "3"}


def speeds(checkouts: list[Path], core: str, env: str, turns: int) -> list[list[float]]:
    """Each checkout's, at each turn. They alternate, so that a drift in the machine's speed touches both."""

    def turn(trainer: subprocess.Popen) -> float:
        print(file=trainer.stdin, flush=True)
        return float(trainer.stdout.readline())

    python, pipes = [sys.executable, "-P", "-c"], {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with ExitStack() as stack:
        trainers = []
        for code in checkouts:
            variables = environment(code, stack.enter_context(tempfile.TemporaryDirectory()))
            variables |= json.loads(subprocess.check_output([*python, WORKER_VARIABLES], env=variables))
            trainer = subprocess.Popen([*python, TRAINER, core, env], env=variables, **pipes)
            trainers.append(stack.enter_context(trainer))
        return [[turn(trainer) for trainer in trainers] for _ in range(turns)]


def speed_holds(checkouts: list[Path], args: argparse.Namespace) -> bool:
    ratios = []
    for core, env in product(args.cores, args.envs):
        turns = speeds(checkouts, core, env, args.turns)
        ratios.append(median(new / old for old, new in turns))
        rate = median(new for _, new in turns)
        print(f"{core} on {env}: {rate:,.0f} steps a second, {ratios[-1]:.2f} of {args.old}'s", flush=True)
    return min(ratios) >= args.least_speed


def sweep_seconds(code: Path) -> float:
    """Of its own default sweep, with an empty cache."""
    with tempfile.TemporaryDirectory() as out, tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, code / "sweeps/run.py", "--space", "gtrxl_vs_lstm", "--out", out]
        started = time.monotonic()
        subprocess.run(command, env=environment(code, cache), stdout=subprocess.DEVNULL, check=True)
        return time.monotonic() - started


def sweep_holds(checkouts: list[Path], args: argparse.Namespace) -> bool:
    turns = [[sweep_seconds(code) for code in checkouts] for _ in range(args.sweeps)]
    old, new = map(median, zip(*turns, strict=True))
    print(f"The sweep takes {new:.0f} s, {new / old:.2f} times the {old:.0f} s of {args.old}")
    return new / old <= args.most_time


def main() -> int:
    checks = {"speed": speed_holds, "sweep": sweep_holds}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("old")
    parser.add_argument("new", nargs="?")
    parser.add_argument("--checks", nargs="+", choices=checks, default=list(checks))
    parser.add_argument("--cores", nargs="+", default=["lstm", "gtrxl"])
    parser.add_argument("--envs", nargs="+", default=["repeat_previous", "stateless_cartpole"])
    parser.add_argument("--turns", type=int, default=21, help="of training, for each")
    parser.add_argument("--sweeps", type=int, default=1, help="for each")
    parser.add_argument("--least-speed", type=float, default=0.9, help="as a share of OLD's")
    parser.add_argument("--most-time", type=float, default=1.1, help="for the sweep, as a multiple of OLD's")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        checkouts = [checkout(args.old, Path(scratch, "old")), checkout(args.new, Path(scratch, "new"))]
        results = [checks[name](checkouts, args) for name in args.checks]
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
