"""What `preset: auto` chose in store format 2, which did not record it. Format 3 stores the result with each cell."""

import math
from typing import Any

from sweeps.engines import STOCK_CORES
from sweeps.space.layers import Layer
from sweeps.space.problems import KeyPath
from sweeps.space.values import Refused


def fitted(own: Layer, episode_length: float, core_defaults: dict[str, Any]) -> dict[KeyPath, Any]:
    def given(key: str) -> tuple[int, ...]:
        setting = own.get(("train", key))
        return () if setting is None or isinstance(setting.value, Refused) else setting.samples()

    core, span = own["core",].value, 2 ** round(math.log2(episode_length))
    sequence = window = min(max(span, 32), 128)
    if rollout := math.gcd(*given("rollout_length")):
        sequence = max(length for length in range(1, sequence + 1) if rollout % length == 0)
    sequence = math.lcm(*given("max_seq_len") or [sequence])
    rollout = rollout or math.ceil(64 / sequence) * sequence
    minibatches = math.lcm(*given("num_minibatches"))
    copies = math.gcd(*given("num_envs")) or math.ceil(32 / minibatches) * minibatches
    train = {
        "lr": 1e-3 if "memory_length" in core_defaults else 3e-3,
        "entropy_coeff": 0.01,
        "lr_decay": True,
        "gamma": 1 - 1 / max(span // 2, 50),
        "lambda": 0.9,
        "max_seq_len": sequence,
        "rollout_length": rollout,
        "num_envs": copies,
        "num_minibatches": math.gcd(8, copies * max(rollout // sequence, 1)),
    }
    if ("engine",) not in own or own["engine",].value == "fused":
        train |= {"normalize_obs": True, "normalize_reward": True}
    values: dict[KeyPath, Any] = {("train", key): value for key, value in train.items()}
    if core not in ("none", *STOCK_CORES):
        values["model", "prev_actions"] = 1
    if "memory_length" in core_defaults:
        values["core_options", "memory_length"] = window
    if core == "lmu":
        values["core_options", "theta"] = window
    return values
