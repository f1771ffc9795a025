"""Find and build a user's own TFModelV2."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import tensorflow as tf
from ray.rllib.models.tf.tf_modelv2 import TFModelV2

from archs.references import resolve
from sweeps.envs.make import make_env
from sweeps.envs.rllib_style import registered_with_tune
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
    if registered := registered_with_tune("RLLIB_MODEL", name):
        found = registered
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
def allowing_register_variables(model_class: type) -> Iterator[type]:
    """A subclass whose registered variables stay hidden until the block ends, and are checked then.

    RLlib's own check compares variables with references to them, and so refuses every model that registers any.
    """
    hidden: list[tuple[TFModelV2, list[Any]]] = []

    class CustomModel(model_class):
        var_list: list[Any]

        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__(*args, **kwargs)
            hidden.append((self, self.var_list))
            self.var_list = []

    yield CustomModel
    for model, variables in hidden:
        model.var_list = variables
    registered = {name for model, _ in hidden for name in _registered_names(model)}
    missing = [variable.name for variable in tf.compat.v1.trainable_variables() if variable.name not in registered]
    if any(variables for _, variables in hidden) and missing:
        raise ValueError(f"custom_model: register_variables left out {', '.join(missing)}. Register all, or none.")


def _registered_names(model: TFModelV2) -> list[str]:
    """Also of the models that it holds, which may register their own."""
    parts = [model, *(value for value in vars(model).values() if isinstance(value, TFModelV2))]
    return [variable.name for part in parts for variable in part.var_list]
