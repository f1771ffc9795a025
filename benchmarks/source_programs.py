"""Runs the programs behind three published results on our seeds, to tell our fault from a lucky published run.

Each needs an environment of its own, without memsweep. It prints the seed and its figures, a line for each seed.

    python benchmarks/source_programs.py zoo SEED...      # pip install rl_zoo3==2.9.2
    python benchmarks/source_programs.py pobax SEED...    # pip install pobax==0.0.1 jax==0.6.2 gymnax==0.0.9 sympy
    python benchmarks/source_programs.py rllib SEED       # Python 3.8: ray[rllib]==1.8.0, tensorflow-cpu==2.6.2

That Ray has no authentication and listens on every interface, so give it a network of its own: `unshare -n`.
"""

from __future__ import annotations

import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Iterator  # noqa: UP035 (Python 3.8)

POBAX_CHECKPOINTS = [100352, 200192, 300032, 399872, 499712, 599552, 699392, 799232, 901632, 998912]


def zoo(seeds: list[int]) -> Iterator[list[float]]:
    """The final policy's mean return over 300 episodes, with the likeliest action. Training goes into ./logs."""
    import rl_zoo3.import_envs  # noqa: F401
    from sb3_contrib import RecurrentPPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy
    from stable_baselines3.common.vec_env import VecNormalize

    name = "CartPoleNoVel-v1"
    for seed in seeds:
        saved = Path(f"logs/{seed}/ppo_lstm/{name}_1")
        if not (saved / f"{name}.zip").exists():
            options = f"--algo ppo_lstm --env {name} --seed {seed} --eval-freq -1 --num-threads 1 --device cpu"
            train = [sys.executable, "-m", "rl_zoo3.train", *options.split(), "-f", f"logs/{seed}"]
            subprocess.run(train, check=True, stdout=sys.stderr)
        envs = VecNormalize.load(str(saved / name / "vecnormalize.pkl"), make_vec_env(name, 100, seed + 1))
        envs.training = envs.norm_reward = False
        yield [evaluate_policy(RecurrentPPO.load(saved / f"{name}.zip"), envs, 300, deterministic=True)[0]]


def pobax(seeds: list[int]) -> Iterator[list[float]]:
    """The memoryless floor's discounted return at each checkpoint of the target."""
    import jax
    import pobax as package

    sys.modules["definitions"] = SimpleNamespace(ROOT_DIR=Path(package.__path__[0]).parent)  # the wheel lacks it
    from pobax.algos.ppo import make_train
    from pobax.config import PPOHyperparams

    options = "--env tmaze_10 --memoryless --action_concat --hidden_size 32 --total_steps 1000000"
    train = make_train(PPOHyperparams().parse_args(options.split()), jax.random.PRNGKey(0))
    settings = {"vf_coeff": 0.5, "ld_weight": 0.0, "alpha": 1.0, "lambda1": 0.5, "lambda0": 0.3, "lr": 2.5e-4}
    returns = jax.jit(lambda key: train(**settings, rng=key)["metric"]["returned_discounted_episode_returns"])
    for seed in seeds:
        by_update = returns(jax.random.PRNGKey(seed)).mean((1, 2))
        yield [float(by_update[steps // 512 - 1]) for steps in POBAX_CHECKPOINTS]


def rllib(seeds: list[int]) -> Iterator[list[float]]:
    """The highest mean return of the example `custom_rnn_model.py`, which takes no seed itself."""
    from ray import tune
    from ray.rllib.agents.ppo import PPOTrainer

    (seed,), results = seeds, []

    def run(_: str, config: dict[str, Any], stop: dict[str, Any], **__: Any) -> None:
        trainer = PPOTrainer({**config, "seed": seed})
        while not results or results[-1]["timesteps_total"] < stop["timesteps_total"]:
            results.append(trainer.train())

    tune.run, sys.argv[1:] = run, ["--num-cpus", "1"]
    runpy.run_module("ray.rllib.examples.custom_rnn_model", run_name="__main__")
    yield [max(result["episode_reward_mean"] for result in results)]


if __name__ == "__main__":
    program, chosen = {"zoo": zoo, "pobax": pobax, "rllib": rllib}[sys.argv[1]], list(map(int, sys.argv[2:]))
    for index, figures in enumerate(program(chosen)):
        print(chosen[index], *(f"{figure:.4f}" for figure in figures), flush=True)
