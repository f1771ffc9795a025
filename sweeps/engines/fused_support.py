"""What the fused engine cannot honour. It stands outside `fused/`, because importing that package loads the backend."""

from collections.abc import Iterator, Mapping
from typing import Any

from sweeps.engines.engine import Engine
from sweeps.engines.rllib.support import STOCK_CORE
from sweeps.spec import RunConfig

KeyPath = tuple[str | int, ...]

_ONLY_VALUE: dict[KeyPath, Any] = {("train", "algorithm"): "ppo", ("train", "num_env_runners"): 0}


class FusedEngine(Engine):
    trainer = "sweeps.engines.fused.trainer"
    process_bytes = 1024 * 2**20
    uses_device = True
    step_seconds = 0
    run_seconds = 0

    def samplers(self, config: RunConfig) -> int:
        return 0


def problems(settings: Mapping[KeyPath, tuple[Any, ...]], arch: str) -> Iterator[tuple[KeyPath, str]]:
    """A key and a message for each setting that must be refused. `settings` has the values that each key can take."""
    fix = f"Set `engine: rllib` on {arch}"
    if settings.get(("core",)) == (STOCK_CORE,):
        yield ("core",), f"The fused engine cannot run RLlib's own models. {fix}."
    elif any(path[0] == "rllib_model" for path in settings):
        message = "`rllib_model` sets up RLlib's own models, so it needs `core: rllib` and `engine: rllib`."
        yield ("rllib_model",), message
    for path, values in settings.items():
        if path[:2] == ("train", "rllib_config") or (path in _ONLY_VALUE and values != (_ONLY_VALUE[path],)):
            yield path, f"The fused engine cannot honour this. {fix}, or keep the key away from it."
