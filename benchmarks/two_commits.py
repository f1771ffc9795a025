"""Times two commits in turns: their training speed, their start on a new shape, and their default sweeps.

    python benchmarks/two_commits.py OLD [NEW] [--checks speed start sweep] [--backend jax]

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

# These scripts run in either checkout, on one CPU.
_PRELUDE = """
import json, os, resource, sys, time
os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
import sweeps.engines.fused.trainer
from sweeps.engines import start
from sweeps.spec import RunConfig, RunSpec
config = RunConfig(steps=10**9, **json.loads(sys.argv[1]))
def first_iteration(seed):
    started = time.perf_counter()
    trainer = start(RunSpec(arch="", env="", phase="test", trial=0, seed=seed, config=config))
    first, ended = trainer.train().seconds, time.perf_counter()
    return trainer, ended - started - (trainer.train().seconds - first)  # less a usual iteration
trainer, seconds = first_iteration(0)
"""
# It prints its parameter count. Then, for each line that it reads, it trains or acts for a moment and prints its speed.
TRAINER = f"""{_PRELUDE}
from sweeps.envs.make import make_env
print(trainer.params, flush=True)
act = None
for line in sys.stdin:
    if line.strip() == "act" and act is None:
        act, observation = trainer.policy().act, make_env(config.env).reset(seed=0)[0]
        act(observation)
    started, steps = time.perf_counter(), 0
    while time.perf_counter() - started < 1 / 3:
        act(observation) if line.strip() == "act" else trainer.train()
        steps += 1 if line.strip() == "act" else config.train.batch_steps
    print(steps / (time.perf_counter() - started), flush=True)
"""
# Seconds until training starts, on a new shape and then on a new seed, and the process's peak in MB.
STARTER = f"{_PRELUDE}print(seconds, first_iteration(1)[1], resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)"
# What a sweep gives its workers. It must be set before they start, and the first release has none.
WORKER_VARIABLES = "import json, sweeps.engines as e; print(json.dumps(getattr(e, 'KEEP_FREED_MEMORY', {})))"
PYTHON = [sys.executable, "-P", "-c"]


def checkout(commit: str | None, folder: Path) -> Path:
    if commit is None:
        return HERE
    folder.mkdir()
    archive = subprocess.check_output(["git", "archive", commit], cwd=HERE)
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return folder


def environment(code: Path, cache: str) -> dict[str, str]:
    caches = {"XDG_CACHE_HOME": cache, "MEMSWEEP_COMPILE_CACHE": cache}
    return os.environ | caches | {"PYTHONPATH": str(code), "TF_CPP_MIN_LOG_LEVEL": "3"}


def worker_environment(code: Path, stack: ExitStack, backend: str) -> dict[str, str]:
    """With an empty cache, which lasts as long as `stack`."""
    variables = environment(code, stack.enter_context(tempfile.TemporaryDirectory())) | {"KERAS_BACKEND": backend}
    return variables | json.loads(subprocess.check_output([*PYTHON, WORKER_VARIABLES], env=variables))


def workloads(args: argparse.Namespace) -> dict[str, str]:
    pairs = product(args.cores, args.envs)
    return {f"{core} on {env}": json.dumps({"core": core, "env": {"id": env}}) for core, env in pairs}


def turn(trainer: subprocess.Popen, task: str = "train") -> float:
    print(task, file=trainer.stdin, flush=True)
    return float(trainer.stdout.readline())


def speed_holds(checkouts: list[Path], args: argparse.Namespace) -> bool:
    """The two alternate, so that a drift in the machine's speed touches both."""
    ratios, pipes = [], {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    for name, config in workloads(args).items():
        with ExitStack() as stack:
            variables = [worker_environment(code, stack, args.backend) for code in checkouts]
            started = (subprocess.Popen([*PYTHON, TRAINER, config], env=each, **pipes) for each in variables)
            trainers = list(map(stack.enter_context, started))
            for trainer in trainers:
                trainer.stdout.readline()
            training = [[turn(trainer) for trainer in trainers] for _ in range(args.turns)]
            acting = [[turn(trainer, "act") for trainer in trainers] for _ in range(3)]
        ratios.append(median(new / old for old, new in training))
        print(
            f"{name}: {median(new for _, new in training):,.0f} steps a second, {ratios[-1]:.2f} of {args.old}'s. "
            f"policy.act takes {1000 / median(new for _, new in acting):.3f} ms, "
            f"{median(old / new for old, new in acting):.2f} as long",
            flush=True,
        )
    return min(ratios) >= args.least_speed


def start_holds(checkouts: list[Path], args: argparse.Namespace) -> bool:
    """Each start is a fresh process, imports aside: first with an empty cache, and then with what that left in it."""
    ratios = []
    for name, config in workloads(args).items():
        with ExitStack() as stack:
            variables = [worker_environment(code, stack, args.backend) for code in checkouts]
            for cache in ("empty", "warm"):
                lines = [subprocess.check_output([*PYTHON, STARTER, config], env=each) for each in variables]
                old, new = ([float(word) for word in line.split()] for line in lines)
                ratios.append(new[0] / old[0])
                print(
                    f"{name}, {cache} cache: {new[0]:.1f} s against {old[0]:.1f}, a new seed {new[1]:.2f} s against "
                    f"{old[1]:.2f}, {new[2]:,.0f} MB against {old[2]:,.0f}",
                    flush=True,
                )
    return max(ratios) <= args.most_time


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
    checks = {"speed": speed_holds, "start": start_holds, "sweep": sweep_holds}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("old")
    parser.add_argument("new", nargs="?")
    parser.add_argument("--checks", nargs="+", choices=checks, default=list(checks))
    parser.add_argument("--backend", default="tensorflow", help="for the speed and the start")
    parser.add_argument("--cores", nargs="+", default=["lstm", "gtrxl"])
    parser.add_argument("--envs", nargs="+", default=["repeat_previous", "stateless_cartpole"])
    parser.add_argument("--turns", type=int, default=21, help="of training, for each")
    parser.add_argument("--sweeps", type=int, default=1, help="for each")
    parser.add_argument("--least-speed", type=float, default=0.9, help="as a share of OLD's")
    parser.add_argument("--most-time", type=float, default=1.1, help="for a start or the sweep, as a multiple of OLD's")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        checkouts = [checkout(args.old, Path(scratch, "old")), checkout(args.new, Path(scratch, "new"))]
        results = [checks[name](checkouts, args) for name in args.checks]
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
