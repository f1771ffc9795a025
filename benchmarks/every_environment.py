"""Train every POPGym environment, MiniGrid and an old-gym one for a few iterations, and check that acting replays.

    python benchmarks/every_environment.py [--part K/N]

Exits with 1 if a run fails or its replay error reaches 1e-4.
"""

import argparse
import sys
from contextlib import closing

import gymnasium
import popgym  # noqa: F401

from sweeps.engines import start
from sweeps.spec import RunConfig, RunSpec

CORES = {"lstm": {"size": 16}, "gtrxl": {"size": 16, "memory_length": 4}}
TRAIN = {"num_envs": 4, "rollout_length": 32, "max_seq_len": 8, "num_epochs": 1, "num_minibatches": 1, "lr": 3e-3}
ITERATIONS, TOLERANCE = 4, 1e-4


def four_value_taxi() -> object:
    """gym's Taxi, with the `step` that gym had before 0.26."""
    import gym

    taxi = gym.make("Taxi-v3", disable_env_checker=True)
    return gym.wrappers.StepAPICompatibility(taxi, output_truncation_bool=False)


def environments() -> list[dict]:
    found = [{"id": name} for name in sorted(gymnasium.registry) if name.startswith("popgym-")]
    minigrid = {"id": "MiniGrid-MemoryS7-v0", "obs_keys": ["image", "direction"]}
    return [*found, minigrid, {"id": f"{__file__}:four_value_taxi"}]


def replay_error(env: dict, core: str) -> float:
    steps = ITERATIONS * TRAIN["num_envs"] * TRAIN["rollout_length"]
    config = RunConfig(steps=steps, env=env, core=core, core_options=CORES[core], train=TRAIN)
    with closing(start(RunSpec(arch=core, env=env["id"], phase="test", trial=0, seed=0, config=config))) as trainer:
        return max(trainer.train().replay_error for _ in range(ITERATIONS))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", default="1/1", help="run the K-th of N equal parts")
    part, parts = map(int, parser.parse_args().part.split("/"))
    every = environments()
    failures = 0
    for env in every[len(every) * (part - 1) // parts : len(every) * part // parts]:
        for core in CORES:
            try:
                error = replay_error(env, core)
                passed, outcome = error < TOLERANCE, f"{error:.1e}"
            except Exception as cause:
                passed, outcome = False, f"{type(cause).__name__}: {cause}"
            failures += not passed
            print("ok  " if passed else "FAIL", env["id"], core, outcome, flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
