"""Environments written for RLlib, which take one config. Does not import RLlib, which would load TensorFlow."""

import inspect
import re
import sys
from collections.abc import Callable
from typing import Any, Literal

_CONFIG_NAME = re.compile(r"conf|cfg|context|ctx|^_$|^c$")


class EnvContext(dict[str, Any]):
    """The config, with the attributes that RLlib's class of this name has."""

    remote = recreated_worker = False

    def __init__(self, config: dict[str, Any], worker_index: int, vector_index: int, num_workers: int) -> None:
        super().__init__(config)
        self.worker_index, self.vector_index, self.num_workers = worker_index, vector_index, num_workers

    def set_defaults(self, defaults: dict[str, Any]) -> None:
        self.update(defaults | self)


def config_parameter(factory: Callable) -> str | None:
    """The name of the first parameter, if it stands for a config and a call needs no other."""
    try:
        parameters = inspect.signature(factory).parameters.values()
    except ValueError:  # written in C
        return None
    named = [each for each in parameters if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)]
    if not named or not (_CONFIG_NAME.search(named[0].name.lower()) or "EnvContext" in str(named[0].annotation)):
        return None
    is_required = [each.default is each.empty for each in named]
    # If the config is just one of several optional parameters, a misspelt argument must not silently end up in it.
    return named[0].name if len(named) == 1 or (is_required[0] and not any(is_required[1:])) else None


def registered_with_tune(kind: Literal["ENV_CREATOR", "RLLIB_MODEL"], name: str) -> Any:
    """What `register_env` or `ModelCatalog` was given under this name, or None. Tune has no public way to read it."""
    module = sys.modules.get("ray.tune.registry")
    if module is None:
        return None
    registry, category = module._global_registry, getattr(module, kind)
    return registry.get(category, name) if registry.contains(category, name) else None
