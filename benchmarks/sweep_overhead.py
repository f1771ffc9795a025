"""What a sweep itself costs per run, in time and memory, over thousands of tiny runs.

python benchmarks/sweep_overhead.py [--runs 2000] [--cpus 2]
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from analysis.errors import InputError
from analysis.store import reading

LIMITS = {"KB of growth per run": 100, "last tenth / first tenth": 1.5, "seconds of overhead per run": 0.3}


def tiny_space(runs: int) -> dict:
    """One cell, which is the worst case for its sampler. A tenth of the runs are test runs, which save policies."""
    return {
        "preset": None,
        "steps": 32,
        "envs": [{"id": "repeat_previous", "args": {"delay": 1, "length": 4}}],
        "train": {
            "lr": {"loguniform": [1e-4, 1e-2]},
            "num_envs": 4,
            "rollout_length": 8,
            "max_seq_len": 8,
            "num_epochs": 1,
            "num_minibatches": 1,
        },
        "archs": {"gru": {"core": "gru", "size": 8}},
        "search": {"trials": runs - runs // 10, "batch": 8},
        "test": {"seeds": runs // 10, "episodes": 4},
    }


def resident_bytes(caller: psutil.Process) -> dict[str, int]:
    """Without the training processes, which are replaced whenever they have grown."""
    groups = {"caller": 0, "driver": 0, "actors": 0, "Ray's services": 0}
    for process in [caller, *caller.children(recursive=True)]:
        with suppress(psutil.Error):
            if not any(word.endswith(":TrainingProcess") for word in process.cmdline()):
                group = "actors" if process.name().startswith("ray::Worker") else "Ray's services"
                group = "caller" if process == caller else "driver" if process.ppid() == caller.pid else group
                groups[group] += process.memory_info().rss
    return groups


def cpu_seconds(caller: psutil.Process, used: dict[psutil.Process, float]) -> float:
    """`used` remembers the processes that have ended."""
    for process in [caller, *caller.children(recursive=True)]:
        with suppress(psutil.Error):
            used[process] = sum(process.cpu_times()[:2])
    return sum(used.values())


def finished_runs(folder: Path) -> tuple[int, float]:
    with suppress(InputError), reading(folder) as db:
        return tuple(db.execute("SELECT COUNT(*), TOTAL(seconds) FROM runs WHERE status = 'done'").fetchone())
    return 0, 0.0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=2000)
    parser.add_argument("--cpus", type=int, default=2)
    args = parser.parse_args()
    samples, by_process = [], {}
    with tempfile.TemporaryDirectory() as scratch:
        space, out = Path(scratch, "tiny.json"), Path(scratch, "out")
        space.write_text(json.dumps(tiny_space(args.runs)))
        script = "import sys, sweeps; sweeps.run_sweep(*sys.argv[1:3], cpus=int(sys.argv[3]), report=False)"
        caller = psutil.Popen([sys.executable, "-c", script, space, out, str(args.cpus)], stdout=subprocess.DEVNULL)
        while caller.poll() is None:
            memory, used, (count, _) = resident_bytes(caller), cpu_seconds(caller, by_process), finished_runs(out)
            # Before this, a worker is still importing TensorFlow or compiling.
            if 20 * args.cpus <= count < args.runs:
                samples.append((count, time.monotonic(), used, memory))
            time.sleep(1)
        count, training = finished_runs(out)
    if count != args.runs:
        sys.exit(f"Only {count} of {args.runs} runs finished.")

    counts, times, used, memories = zip(*samples, strict=True)
    edges = np.linspace(counts[0], counts[-1], 11)
    tenths = np.diff(np.interp(edges, counts, times)) / np.diff(edges) * args.cpus
    growth = {group: (memories[-1][group] - memories[0][group]) / (counts[-1] - counts[0]) for group in memories[0]}
    print("Seconds of a CPU per run, by tenth:", *(f"{seconds:.3f}" for seconds in tenths))
    worked = np.diff(np.interp(edges, counts, used)) / np.diff(edges)
    print("Of which CPU time, which other programs do not inflate:", *(f"{seconds:.3f}" for seconds in worked))
    print("KB of growth per run:", ", ".join(f"{group} {size / 1e3:.1f}" for group, size in growth.items()))
    grown = sum(max(size, 0) for size in growth.values())  # one process's shrinking must not hide another's growth
    figures = [grown / 1e3, max(tenths[-1] / tenths[0], worked[-1] / worked[0]), tenths.mean() - training / count]
    for (name, limit), figure in zip(LIMITS.items(), figures, strict=True):
        print(f"{name}: {figure:.3g} (limit {limit})")
    return int(any(figure >= limit for figure, limit in zip(figures, LIMITS.values(), strict=True)))


if __name__ == "__main__":
    sys.exit(main())
