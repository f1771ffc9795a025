"""Does every core beat the memoryless floor? Repeat the symbol of 3 steps ago, with the reference settings."""

import argparse

from archs.registry import CORE_NAMES
from sweeps.engines import start
from sweeps.spec import RunSpec
from sweeps.speed.points import workloads

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cores", nargs="*", default=CORE_NAMES)
    parser.add_argument("--env", default="repeat_previous")
    parser.add_argument("--steps", type=int, default=60_000)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--plain", action="store_true")
    args = parser.parse_args()
    for core in args.cores:
        _, (cell,) = workloads(None, [core], [args.env], [f"steps={args.steps}"])
        config = cell.config({})
        scores, errors = [], []
        for seed in range(args.seeds):
            trainer = start(
                RunSpec(arch=core, env=args.env, phase="test", trial=0, seed=seed, config=config, plain=args.plain)
            )
            errors += [trainer.train().replay_error or 0.0 for _ in range(config.iterations)]
            scores.append(f"{trainer.evaluate().score:.3f}")
        print(f"{core}: scores {', '.join(scores)}; replay_error up to {max(errors):.1e}", flush=True)
