"""Does every core beat the memoryless floor? Repeat the symbol of 3 steps ago, with the reference settings."""

import argparse

from training import train_all

from archs.registry import CORE_NAMES
from sweeps.speed.points import workloads

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cores", nargs="*", default=CORE_NAMES)
    parser.add_argument("--env", default="repeat_previous")
    parser.add_argument("--steps", type=int, default=60_000)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE")
    parser.add_argument("--plain", action="store_true")
    args = parser.parse_args()
    _, cells = workloads(None, args.cores, [args.env], [f"steps={args.steps}", *args.set])
    trained = train_all([[cell.config({})] for cell in cells], range(args.seeds), args.plain)
    for cell, (runs,) in zip(cells, trained, strict=True):
        scores = ", ".join(f"{run.score:.3f}" for run in runs)
        error = max((point.replay_error or 0 for run in runs for point in run.curve), default=0)
        print(f"{cell.arch}: scores {scores}; replay_error up to {error:.1e}", flush=True)
