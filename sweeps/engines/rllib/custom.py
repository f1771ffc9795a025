"""Find a user's own TFModelV2."""

from contextlib import closing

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
