"""Our training speed over Memorax's, in turns on one CPU, with the same task, batch, epochs and number of parameters.

    python -m venv ~/memorax && ~/memorax/bin/pip install memorax==1.0.1 gymnax==0.0.9
    python benchmarks/beside_memorax.py ~/memorax/bin/python    # exits with 1 unless a backend is twice as fast

Memorax always has a separate critic and trains on whole rollouts, so we do the same.
"""

import argparse
import json
import os
import subprocess
import sys
from contextlib import ExitStack
from statistics import median

from two_commits import HERE, TRAINER, turn

from sweeps.backends import BACKENDS, backend_variables
from sweeps.engines import KEEP_FREED_MEMORY

LEAST_RATIO = 2
MOST_PARAMETER_GAP = 0.01
TURNS = 15
WORKLOAD = {
    "env": {"id": "stateless_cartpole", "args": {"full_state": True, "length": 500}},
    "model": {"vf_share_layers": False},
    "train": {"max_seq_len": 64},
}
# Memorax's gate is the paper's output gate. Our attention has a fifth matrix, so our feed-forward block is narrower.
OPTIONS = {"lstm": {}, "gtrxl": {"gate": "output", "memory_length": 64, "ff_size": 224}}
# Memorax gets those of our settings that suit any program, since it is faster with them.
FOR_MEMORAX = {"XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false --xla_cpu_prefer_vector_width=512", "PJRT_NPROC": "1"}


def best_ratio(python: str, core: str) -> float:
    config = json.dumps(WORKLOAD | {"core": core, "core_options": OPTIONS[core]})
    commands = [([python, HERE / "benchmarks/memorax_trainer.py", core], FOR_MEMORAX)]
    commands += [([sys.executable, "-c", TRAINER, config], backend_variables(backend)) for backend in BACKENDS]
    common = os.environ | KEEP_FREED_MEMORY | {"TF_CPP_MIN_LOG_LEVEL": "3"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with ExitStack() as stack:
        trainers = [stack.enter_context(subprocess.Popen(line, env=common | own, **pipes)) for line, own in commands]
        theirs, ours, _ = (int(trainer.stdout.readline()) for trainer in trainers)
        if abs(ours / theirs - 1) > MOST_PARAMETER_GAP:
            raise ValueError(f"Our {core} has {ours:,} parameters, and Memorax's {theirs:,}.")
        turns = [list(map(turn, trainers)) for _ in range(TURNS)]
    print(f"{core}, {ours:,} parameters against {theirs:,}. Steps a second, and the median ratio of a turn:")
    ratios = [median(speeds[index] / speeds[0] for speeds in turns) for index in range(len(trainers))]
    for name, speeds, ratio in zip(("memorax", *BACKENDS), zip(*turns, strict=True), ratios, strict=True):
        print(f"  {name}: {median(speeds):,.0f}, {ratio:.2f}", flush=True)
    return max(ratios[1:])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("python", help="one that has Memorax")
    python = parser.parse_args().python
    return int(min([best_ratio(python, core) for core in OPTIONS]) < LEAST_RATIO)


if __name__ == "__main__":
    sys.exit(main())
