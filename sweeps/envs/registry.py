"""From an environment's id to the function that builds it."""

import importlib
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from typing import Any, NamedTuple

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator

from archs.references import resolve, suggest
from sweeps.envs import old_gym, rllib_style
from sweeps.envs.tasks import TASKS, task_class

# Packages that register their ids on import, with words that such an id holds.
_SUITES = {
    "popgym": ("popgym-",),
    "minigrid": ("MiniGrid-", "BabyAI-"),
    "ale_py": ("ALE/", "NoFrameskip-"),
}
_GYMNASIUM_ARGS = ("max_episode_steps",)


class Place(NamedTuple):
    """Which copy is being built, in RLlib's words. A worker is an env runner, and 0 is the run's own process."""

    worker_index: int = 0
    vector_index: int = 0
    num_workers: int = 0
    num_envs: int = 1  # how many copies, from this one on, a vector environment may hold


Factory = Callable[[dict[str, Any], Place], Any]


def find_factory(env_id: str, args: dict[str, Any]) -> Factory:
    """Imports whatever the id needs. Raises ValueError, with the nearest name, if it names nothing."""
    if task_type := task_class(env_id, args):
        return lambda args, _: task_type.as_env(**args)
    location, _, name = env_id.rpartition(":")
    if not location:
        return _registered(name)
    # The name of a user's module changes with its content, so an edited file is looked up anew.
    return _defined_by(resolve(f"{location}:__name__"), env_id)


@cache
def _defined_by(module_name: str, env_id: str) -> Factory:
    """Cached, so that another file that later registers the same name does not replace this one."""
    location, _, name = env_id.rpartition(":")
    creator = rllib_style.registered_with_tune("ENV_CREATOR", name)
    if name.isidentifier():
        try:
            return partial(_call_with_size, resolve(env_id), env_id)
        except ValueError:
            if creator is None:
                raise
    if name in old_gym.old_registry() and (location == "gym" or name not in gymnasium.registry):
        return partial(_make_old, old_gym.old_registry()[name])
    if creator is not None and name not in gymnasium.registry:
        return lambda args, place: creator(rllib_style.EnvContext(args, *place[:3]))
    return _registered(name)


def check_args(function: Callable, name: str, args: dict[str, Any], *leading: Any, partial: bool = False) -> None:
    if not callable(function):
        raise ValueError(f"{name} must be a class or a function, not a {type(function).__name__}.")
    try:
        signature = inspect.signature(function)
    except ValueError:  # written in C
        return
    try:
        (signature.bind_partial if partial else signature.bind)(*leading, **args)
    except TypeError as error:
        known = list(signature.parameters)[len(leading) :]
        nearest = "".join(suggest(key, known) for key in args if key not in known)
        raise ValueError(f"{name}: {error}. It takes: {', '.join(known) or 'no arguments'}.{nearest}") from None


def _make_old(spec: Any, args: dict[str, Any], place: Place) -> gymnasium.Env:
    return old_gym.make_old(spec, args)


def _call_with_size(factory: Callable, env_id: str, args: dict[str, Any], place: Place) -> Any:
    """The factory of a vector environment is told its `num_envs`, unless `args` fix that."""
    size = None
    with suppress(TypeError, ValueError):  # not callable, or written in C
        size = inspect.signature(factory).parameters.get("num_envs")
    if size is None or "num_envs" in args:
        return _call(factory, env_id, args, place)
    made = _call(factory, env_id, args | {"num_envs": place.num_envs}, place)
    if isinstance(made, gymnasium.vector.VectorEnv) or size.default is size.empty:
        return made
    if hasattr(made, "close"):
        made.close()
    return _call(factory, env_id, args, place)  # it makes one copy, to which the name means something else


def _call(factory: Callable, env_id: str, args: dict[str, Any], place: Place) -> Any:
    """Passes `args` as keywords if the factory takes them, and otherwise as the one config that RLlib would pass."""
    config = rllib_style.config_parameter(factory) if callable(factory) else None
    try:
        check_args(factory, env_id, args)
    except ValueError:
        if config is None or config in args:
            raise
        args = {config: args}
    if config is not None and isinstance(args.get(config), dict):
        args = args | {config: rllib_style.EnvContext(args[config], *place[:3])}
    made = factory(**args)
    if isinstance(made, type) or (callable(made) and not hasattr(made, "step")):  # as in SB3 and CleanRL
        check_args(made, f"The function that {env_id} returned", {})
        return made()
    return made


def _registered(env_id: str) -> Factory:
    for package, words in _SUITES.items():
        if any(word in env_id for word in words) and not _is_importable(package) and env_id not in gymnasium.registry:
            name = package.replace("_", "-")
            raise ValueError(f"'{env_id}' needs the {name} package: pip install {name}")
    if env_id not in gymnasium.registry:
        for package in _SUITES:
            _is_importable(package)
    if env_id not in gymnasium.registry:
        nearest = suggest(env_id, [*TASKS, *gymnasium.registry]) or " `memsweep list` shows the built-in tasks."
        raise ValueError(
            f"There is no environment '{env_id}'.{nearest} If your own file registers it, write 'FILE.py:{env_id}'. "
            "Atari needs ale-py."
        )
    spec = gymnasium.registry[env_id]
    with _needing_packages(env_id):
        creator = load_env_creator(spec.entry_point) if isinstance(spec.entry_point, str) else spec.entry_point
    return partial(_make_registered, spec, creator)


def _is_importable(package: str) -> bool:
    with suppress(ModuleNotFoundError):
        return bool(importlib.import_module(package))
    return False


def _make_registered(spec: EnvSpec, creator: Callable | None, args: dict[str, Any], place: Place) -> gymnasium.Env:
    own_args = {key: value for key, value in args.items() if key not in _GYMNASIUM_ARGS}
    if own_args and creator is not None:
        check_args(creator, spec.id, own_args, partial=True)
    with _needing_packages(spec.id):
        return gymnasium.make(spec, disable_env_checker=True, **args)


@contextmanager
def _needing_packages(env_id: str) -> Iterator[None]:
    try:
        yield
    except (gymnasium.error.DependencyNotInstalled, ModuleNotFoundError) as error:
        raise ValueError(f"'{env_id}' needs a package that is not installed: {error}") from error
