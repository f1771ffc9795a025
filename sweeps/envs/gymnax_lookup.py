"""Tells whether an id names a gymnax environment, without loading JAX for one that does not."""

import inspect
import json
import sys
from collections.abc import Callable
from functools import cache, partial
from importlib.util import find_spec
from typing import Any

import gymnasium

from sweeps.envs.task import Task


def gymnax_class(env_id: str, found: Any, args: dict[str, Any]) -> type[Task] | None:
    """`found` is what the id resolves to, if anything. Its file has been imported by now."""
    location, _, name = env_id.rpartition(":")
    if location == "gymnax" and not find_spec("gymnax"):
        raise ValueError(f"'{env_id}' needs gymnax. In the checkout, run pip install '.[gymnax]'")
    if not (gymnax := sys.modules.get("gymnax")):
        return None
    from sweeps.envs import gymnax_task

    if found is None:
        # Both libraries have a CartPole-v1, which only `gymnax:` makes gymnax's.
        is_registered = name in gymnax.registered_envs and name not in gymnasium.registry and location != "gym"
        return gymnax_task.registered_task(name) if location == "gymnax" or is_registered else None
    if isinstance(found, type):
        return gymnax_task.task_of(found, name) if is_gymnax(found) else None
    if not _has_gymnax_in_reach(found):  # so that no other factory is called merely to see what it makes
        return None
    own = {key: value for key, value in args.items() if key in inspect.signature(found).parameters}
    return gymnax_task.task_of(found, name) if _makes_gymnax(found, json.dumps(own, sort_keys=True)) else None


def is_gymnax(value: Any) -> bool:
    """An environment, perhaps wrapped, or its class, or a pair of one and its `params`."""
    env = value[0] if isinstance(value, tuple) and len(value) == 2 else value
    return not isinstance(env, gymnasium.Env) and all(hasattr(env, name) for name in ("default_params", "step_env"))


@cache
def _makes_gymnax(function: Callable[..., Any], args_json: str) -> bool:
    try:
        made = function(**json.loads(args_json))
    except Exception:  # building it in earnest raises this again, with more to say
        return False
    if isinstance(made, gymnasium.Env | gymnasium.vector.VectorEnv):
        made.close()
    return is_gymnax(made)


def _has_gymnax_in_reach(function: Any) -> bool:
    def is_of_gymnax(value: Any) -> bool:
        if isinstance(value, type):
            return any(each.__module__.startswith("gymnax.") for each in value.__mro__)
        home = value.__name__ if inspect.ismodule(value) else value.__module__ if inspect.isfunction(value) else ""
        return str(home).partition(".")[0] == "gymnax"

    inner = function.func if isinstance(function, partial) else function
    return any(map(is_of_gymnax, [inner, *getattr(inner, "__globals__", {}).values()]))
