"""What each CPU shortcut gains: training speed with all of them, over the speed with that one left out.

python benchmarks/shortcuts.py [SHORTCUT ...]    # exits with 1 if one gains under 10% on each of its workloads
"""

import sys
from statistics import median
from typing import Any

from sweeps.engines.fused.trainer import FusedRun
from sweeps.spec import RunConfig, RunSpec

# isort: split
from archs.cpu.shortcuts import SHORTCUTS  # after the engine, which must be the one to load TensorFlow

LEAST_GAIN = 1.1
TURNS, TURN_SECONDS = 15, 0.3


def workload(core: str, env: str, **train: Any) -> RunConfig:
    return RunConfig.model_validate({"steps": 10**9, "core": core, "env": {"id": env}, "train": train})


WORKLOADS = {
    "lstm_gradient": [workload("lstm", "stateless_cartpole")],
    "gru_gradient": [workload("gru", "stateless_cartpole")],
    "banded_attention": [workload("gtrxl", "stateless_cartpole")],
    "symbol_table": [workload("lstm", "repeat_previous"), workload("gtrxl", "repeat_previous")],
    "patch_convolution": [workload("lstm", "visual_match")],
    "microbatches": [workload("gtrxl", "stateless_cartpole", num_envs=320)],
}


def rate(trainer: FusedRun) -> float:
    started, steps = trainer.seconds, 0
    while trainer.seconds - started < TURN_SECONDS:
        trainer.train()
        steps += trainer.config.train.batch_steps
    return steps / (trainer.seconds - started)


def gain(config: RunConfig, shortcut: str) -> float:
    """The two take turns, so that a drift in the machine's speed touches both."""
    spec, every = RunSpec(arch="", env="", phase="test", trial=0, seed=0, config=config), frozenset(SHORTCUTS)
    with_it, without = (FusedRun(spec, shortcuts=chosen) for chosen in (every, every - {shortcut}))
    return median(rate(with_it) / rate(without) for _ in range(TURNS))


def main() -> int:
    all_pay = True
    for shortcut in sys.argv[1:] or SHORTCUTS:
        gains = {f"{each.core} on {each.env.id}": gain(each, shortcut) for each in WORKLOADS[shortcut]}
        print(f"{shortcut}:", ", ".join(f"{ratio:.2f}x for {name}" for name, ratio in gains.items()), flush=True)
        all_pay &= max(gains.values()) >= LEAST_GAIN
    return int(not all_pay)


if __name__ == "__main__":
    sys.exit(main())
