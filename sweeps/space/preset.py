"""`preset: auto`: settings that suit an unknown task. docs/compare.md has the experiments behind them.

They lie beneath everything that a space sets. Each has its own key as its origin, as if it were a shared setting.
"""

import math
from typing import Any

from sweeps.engines.rllib.support import STOCK_CORE
from sweeps.space.errors import KeyPath
from sweeps.space.layers import Layer
from sweeps.space.values import Distribution, Refused, Setting

SEARCHED: dict[KeyPath, Distribution] = {
    ("train", "lr"): Distribution("loguniform", (5e-4, 1e-2)),
    ("train", "entropy_coeff"): Distribution("loguniform", (1e-3, 3e-2)),
}
_SEQUENCES = (32, 128)  # the shortest and the longest
_SHORTEST_HORIZON = 50  # in steps, as 1 / (1 - gamma)
_COPIES, _ROLLOUT, _MINIBATCHES = 32, 64, 8


def searched_layer() -> Layer:
    return _layer(SEARCHED)


def first_guess(core_defaults: dict[str, Any]) -> dict[KeyPath, Any]:
    """The first trial of a search, and the values without one."""
    attends = "memory_length" in core_defaults  # at the higher rate, attention may never find where to look
    return {("train", "lr"): 1e-3 if attends else 3e-3, ("train", "entropy_coeff"): 0.01}


def fitted_layer(own: Layer, episode_length: float, core_defaults: dict[str, Any]) -> Layer:
    """What follows from the length of a random policy's episodes, and fits the cell's `own` settings."""
    core = own["core",].value
    span = 2 ** round(math.log2(episode_length))  # rounded, so that chance in the measurement seldom changes a setting
    sequence = min(max(span, _SEQUENCES[0]), _SEQUENCES[1])
    train = {
        "lr_decay": True,
        "gamma": 1 - 1 / max(span // 2, _SHORTEST_HORIZON),
        "lambda": 0.9,
        **_batch(own, sequence),
    }
    if ("engine",) not in own or own["engine",].value == "fused":
        train |= {"normalize_obs": True, "normalize_reward": True}
    values = first_guess(core_defaults) | {("train", key): value for key, value in train.items()}
    if core not in ("none", STOCK_CORE):  # the previous action is memory, which the floor must not have
        values["model", "prev_actions"] = 1
    if "memory_length" in core_defaults:
        values["core_options", "memory_length"] = sequence
    if core == "lmu":
        values["core_options", "theta"] = sequence
    return _layer(values)


def _batch(own: Layer, sequence: int) -> dict[str, int]:
    """Sequences must divide the rollout, and minibatches the sequences, whichever of these keys the space sets."""

    def given(key: str) -> tuple[int, ...]:
        setting = own.get(("train", key))
        return () if setting is None or isinstance(setting.value, Refused) else setting.samples()

    if rollout := math.gcd(*given("rollout_length")):
        sequence = max(length for length in range(1, sequence + 1) if rollout % length == 0)
    sequence = math.lcm(*given("max_seq_len") or [sequence])
    rollout = rollout or _rounded_up(_ROLLOUT, sequence)
    copies = math.gcd(*given("num_envs")) or _rounded_up(_COPIES, math.lcm(*given("num_minibatches")))
    minibatches = math.gcd(_MINIBATCHES, copies * max(rollout // sequence, 1))
    return {"max_seq_len": sequence, "rollout_length": rollout, "num_envs": copies, "num_minibatches": minibatches}


def _rounded_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


def _layer(values: dict[KeyPath, Any]) -> Layer:
    return {path: Setting(value, path) for path, value in values.items()}
