"""What the fused engine supports. It stands outside `fused/`, because importing that package loads the backend."""

from collections.abc import Iterator
from typing import Any

from sweeps.engines.engine import Engine, KeyPath, Samples
from sweeps.engines.rllib.stock import STOCK_CORE
from sweeps.spec import RunConfig, TrainConfig

_ONLY_VALUE: dict[KeyPath, Any] = {("train", "algorithm"): "ppo", ("train", "num_env_runners"): 0}


class FusedEngine(Engine):
    trainer = "sweeps.engines.fused.trainer"
    timed_run = "sweeps.speed.fused:TimedFusedRun"
    process_bytes = 1024 * 2**20
    uses_device = normalizes = True
    step_seconds = run_seconds = 0

    def samplers(self, config: RunConfig) -> int:
        return 0

    def states_kept(self, train: TrainConfig) -> int:
        return train.sequences  # one where each starts

    def refused_keys(self, samples: Samples, arch: str) -> Iterator[tuple[KeyPath, str]]:
        fix = f"Set `engine: rllib` on {arch}"
        if samples.get(("core",)) == (STOCK_CORE,):
            yield ("core",), f"The fused engine cannot run RLlib's own models. {fix}."
        elif any(path[0] == "rllib_model" for path in samples):
            message = "`rllib_model` sets up RLlib's own models, so it needs `core: rllib` and `engine: rllib`."
            yield ("rllib_model",), message
        for path, values in samples.items():
            if path[:2] == ("train", "rllib_config") or (path in _ONLY_VALUE and values != (_ONLY_VALUE[path],)):
                yield path, f"The fused engine cannot honour this. {fix}, or keep the key away from it."
