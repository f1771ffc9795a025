"""Find and build a user's own TFModelV2."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any
from unittest.mock import patch

import tensorflow as tf
from ray.rllib.models.tf.tf_modelv2 import TFModelV2
from ray.tune.registry import RLLIB_MODEL, _global_registry

from archs.references import resolve
from sweeps.envs.make import make_env
from sweeps.spec import RunConfig


def find_custom_model(config: RunConfig) -> type:
    """`file.py:Class`, `package.module.Class`, or a ModelCatalog name, which may follow the file that registers it."""
    reference = str(config.rllib_model["custom_model"])
    location, _, name = reference.rpartition(":")
    if location:
        resolve(f"{location}:__name__")
    else:
        with closing(make_env(config.env)):  # the environment's file may be what registers the name
            location, _, short_name = reference.rpartition(".")
    if _global_registry.contains(RLLIB_MODEL, name):
        found = _global_registry.get(RLLIB_MODEL, name)
    elif location:
        found = resolve(reference if ":" in reference else f"{location}:{short_name}")
    else:
        raise ValueError(
            f"custom_model: nothing registered '{name}' with ModelCatalog in this run's process. "
            f"Name the file that does, as in 'my_models.py:{name}'."
        )
    if not (isinstance(found, type) and issubclass(found, TFModelV2)):
        raise ValueError(f"custom_model: {reference} is not a subclass of TFModelV2.")
    return found


@contextmanager
def allowing_register_variables() -> Iterator[None]:
    """RLlib's own check compares variables with references to them, and so refuses every model that registers any."""
    calls: list[tuple[TFModelV2, list[Any]]] = []
    with patch.object(TFModelV2, "register_variables", lambda model, variables: calls.append((model, list(variables)))):
        yield
    for model, variables in calls:
        model.register_variables(variables)
    registered = {variable.name for _, variables in calls for variable in variables}
    missing = [variable.name for variable in tf.compat.v1.trainable_variables() if variable.name not in registered]
    if calls and missing:
        raise ValueError(f"custom_model: register_variables left out {', '.join(missing)}. Register all, or none.")
