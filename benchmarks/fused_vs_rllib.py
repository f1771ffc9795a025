"""Does the fused engine learn as much per step as RLlib's PPO, with the same network, settings and seeds?

python benchmarks/fused_vs_rllib.py [--core gtrxl] [--steps 30720] [--seeds 5]
"""

import argparse
from contextlib import closing

import numpy as np
from scipy import stats

from sweeps.engines import start
from sweeps.spec import RunSpec
from sweeps.speed.points import workloads


def measure(engine: str, core: str, steps: int, seed: int) -> tuple[float, float]:
    """The mean training return, and the final score."""
    _, (cell,) = workloads(None, [core], ["popgym-RepeatPreviousEasy-v0"], [f"steps={steps}", f"engine={engine}"])
    config = cell.config({})
    with closing(start(RunSpec(arch=core, env="", phase="test", trial=0, seed=seed, config=config))) as trainer:
        returns = []
        while not trainer.finished:
            returns.append(trainer.train().return_mean)
        result = float(np.mean(returns)), trainer.evaluate().score
    print(f"{engine} seed {seed}: mean training return {result[0]:.3f}, score {result[1]:.3f}", flush=True)
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--core", default="gtrxl")
    parser.add_argument("--steps", type=int, default=30_720)
    parser.add_argument("--seeds", type=int, default=5)
    args = parser.parse_args()
    fused, rllib = (
        np.array([measure(engine, args.core, args.steps, seed) for seed in range(args.seeds)]).T
        for engine in ("fused", "rllib")
    )
    print("| | `fused` | `rllib` | Difference, with Welch's 95% interval |\n|---|--:|--:|--:|")
    for name, ours, theirs in zip(("Mean training return", "Score"), fused, rllib, strict=True):
        low, high = stats.ttest_ind(ours, theirs, equal_var=False).confidence_interval()
        gap = f"{ours.mean() - theirs.mean():+.3f} ({low:+.3f} to {high:+.3f})"
        print(f"| {name} | {ours.mean():.3f} | {theirs.mean():.3f} | {gap} |")


if __name__ == "__main__":
    main()
