"""Does each kind of model and each algorithm learn under the rllib engine? Prints one row per case.

    python benchmarks/rllib_learning.py [CASE ...]

A case stops once its last 100 training episodes reach its target, and is then scored on fresh episodes.
"""

import sys
from contextlib import closing
from pathlib import Path

from sweeps.engines import start
from sweeps.spec import RunConfig, RunSpec

MODELS = Path(__file__).resolve().parents[1] / "examples" / "rllib_models.py"
POPGYM = {"env": {"id": "popgym-RepeatPreviousEasy-v0"}, "train": {"lr": 2e-3, "gamma": 0.9, "lambda": 0.8}}
# Without memory, no policy averages above 0 on memory_chain, or above 1/3 on visual_match.
CHAIN = {"env": {"id": "memory_chain", "args": {"length": 5}}}
SHORT = {"lr": 2e-3, "gamma": 0.9, "rollout_length": 24, "max_seq_len": 8}
STOCK_ATTENTION = {
    "use_attention": True,
    "attention_num_heads": 2,
    "attention_position_wise_mlp_dim": 64,
    "attention_memory_inference": 16,
}
CASES = {
    "lstm": {**POPGYM, "core": "lstm"},
    "gtrxl": {**POPGYM, "core": "gtrxl"},
    "stock_lstm": {**POPGYM, "core": "rllib", "rllib_model": {"use_lstm": True, "lstm_cell_size": 64}},
    "stock_attention": {**POPGYM, "core": "rllib", "rllib_model": STOCK_ATTENTION},
    "impala": {**CHAIN, "core": "lstm", "train": {**SHORT, "algorithm": "impala", "num_env_runners": 1}},
    "appo": {**CHAIN, "core": "lstm", "train": {**SHORT, "algorithm": "appo", "num_env_runners": 1}},
    "masked_lstm": {**CHAIN, "core": "rllib", "train": SHORT, "rllib_model": {"custom_model": f"{MODELS}:MaskedLSTM"}},
    "normalized_conv": {
        "env": {"id": "visual_match", "args": {"delay": 1}},
        "core": "rllib",
        "train": SHORT,
        "rllib_model": {"custom_model": f"{MODELS}:normalized_conv"},
    },
}
TARGET, MOST_STEPS = 0.85, 250_000


def main(names: list[str]) -> None:
    print("| Case | Steps | Score | Largest replay error |\n|---|--:|--:|--:|")
    for name in names:
        config = RunConfig(engine="rllib", steps=MOST_STEPS, **CASES[name])
        with closing(start(RunSpec(arch=name, env="", phase="test", trial=0, seed=0, config=config))) as trainer:
            curve = [trainer.train()]
            while not trainer.finished and (curve[-1].return_last100 or 0) < TARGET:
                curve.append(trainer.train())
            errors = [point.replay_error for point in curve if point.replay_error is not None]
            error = f"{max(errors):.1g}" if errors else ""
            print(f"| `{name}` | {curve[-1].steps:,} | {trainer.evaluate().score:.2f} | {error} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or list(CASES))
