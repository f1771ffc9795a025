"""What to tell someone who typed a key that does not belong where it stands."""

from collections.abc import Iterable
from typing import Any

from archs.options import ModelOptions
from archs.references import suggest
from sweeps.space.fields import fields_of
from sweeps.space.foreign_keys import translation
from sweeps.space.schema import SearchConfig, TestConfig
from sweeps.spec import EnvConfig, TrainConfig

_COMMON_NAMES = {
    "hidden_size": "size",
    "num_layers": "layers",
    "kwargs": "args",
    "environments": "envs",
    "architectures": "archs",
}
_HOMES = {
    "under `train`": fields_of(TrainConfig),
    "under `model`": fields_of(ModelOptions),
    "under `search`": fields_of(SearchConfig),
    "under `test`": fields_of(TestConfig),
    "on an environment": fields_of(EnvConfig),
    "on an architecture": ("core", "params", "size", "layers", "memory_length", "num_heads", "rllib_model"),
    "at the top level or on an environment, so that every architecture gets the same budget": ("steps",),
    "at the top level or on an architecture": ("engine",),
}

RLLIB_EXPERIMENT = (
    "This is an RLlib experiment file, not a space. Its `env` goes in `envs`, with `env_config` as `args`; `run` is "
    "`train.algorithm`; `stop.timesteps_total` is `steps`; `config` goes in `train`; and `config.model` becomes an "
    "entry of `archs`, such as {core: lstm}, or {engine: rllib, core: rllib, rllib_model: {...}} for RLlib's own."
)


def is_rllib_experiment(document: dict[str, Any]) -> bool:
    """RLlib's files hold experiments by name, and people also save one on its own."""
    experiments = [document, *(value for value in document.values() if isinstance(value, dict))]
    is_space = "envs" in document or "archs" in document
    return not is_space and any(len(each.keys() & {"run", "env", "config", "stop"}) > 1 for each in experiments)


def unknown_key(key: str, known: Iterable[str]) -> str:
    known = list(known)
    if sentence := translation(key):
        return f"Unknown key. {sentence}"
    if homes := [home for home, keys in _HOMES.items() if key in keys]:
        return f"Unknown key here. `{key}` belongs {' or '.join(homes)}."
    if ":" in key:
        return "Unknown key. Put a space after the colon."
    if key.isdigit():
        return "Unknown key. Write a number without commas, as in 200_000 or 0.001."
    return "Unknown key." + (suggest(_COMMON_NAMES.get(key, key), known) or f" The keys here are: {', '.join(known)}.")
