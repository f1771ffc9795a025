"""Build one copy of an environment from its config, and say what is known about it."""

import importlib
import inspect
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any

import gymnasium
from gymnasium.envs.registration import load_env_creator

from archs.interface import Interface
from archs.references import resolve, suggest
from sweeps.envs import old_gym
from sweeps.envs.score_ranges import known_score_range
from sweeps.envs.task_env import TaskEnv
from sweeps.envs.tasks import TASKS
from sweeps.spec import EnvConfig

# Packages that register their ids on import: the ids' prefixes, and how to install each.
_SUITES = {
    "popgym": (("popgym-",), "pip install popgym"),
    "minigrid": (("MiniGrid-", "BabyAI-"), "pip install minigrid"),
}
_GYMNASIUM_ARGS = ("max_episode_steps",)


@dataclass(frozen=True)
class EnvFacts:
    interface: Interface
    score_range: tuple[float, float] | None
    dependency: int | None
    delay_key: str | None


def make_env(env: EnvConfig) -> gymnasium.Env:
    """Raises ValueError, with the nearest name, for an unknown id, wrapper or argument."""
    made = _make_bare(env.id, env.args)
    for wrapper in env.wrappers:
        wrap = resolve(wrapper.id if ":" in wrapper.id else f"gymnasium.wrappers:{wrapper.id}")
        _check_args(wrap, wrapper.id, wrapper.args, made)
        made = _as_gymnasium(wrap(made, **wrapper.args), wrapper.id)
    return made


def interface_of(made: gymnasium.Env, env: EnvConfig) -> Interface:
    return Interface.of(made.observation_space, made.action_space, env.obs_keys, env.action_mask)


def with_args(env: EnvConfig, changes: dict[str, Any]) -> EnvConfig:
    return env.model_copy(update={"args": {**env.args, **changes}, "test_args": {}})


def describe_env(env: EnvConfig) -> EnvFacts:
    if env.id in TASKS and env.info_metrics and not env.wrappers:
        raise ValueError(f"info_metrics: the built-in task {env.id} has an empty info. Remove the key.")
    with closing(make_env(env)) as made:
        task = made.unwrapped.task if isinstance(made.unwrapped, TaskEnv) else None
        dependency, delay_key = (task.dependency, task.delay_key) if task else (None, None)
        facts = EnvFacts(interface_of(made, env), known_score_range(made, env), dependency, delay_key)
    if env.test_args:
        try:
            changed = describe_env(with_args(env, env.test_args))
        except ValueError as error:
            raise ValueError(f"test_args: {error}") from error
        if not facts.interface.fits(changed.interface):
            raise ValueError("test_args change the observation or action space, so a trained policy cannot run there.")
    return facts


def _make_bare(env_id: str, args: dict[str, Any]) -> gymnasium.Env:
    if env_id in TASKS:
        TASKS[env_id](**args)  # refuses `task` and `render_mode`, which TaskEnv would take
        return TaskEnv(env_id, **args)
    location, _, name = env_id.rpartition(":")
    if location and name.isidentifier():
        factory = resolve(env_id)
        _check_args(factory, env_id, args)
        return _as_gymnasium(factory(**args), env_id)
    if location:  # `module:Name-v0`, as Gymnasium writes an id that a module registers
        resolve(f"{location}:__name__")
    _import_suite(name)
    if name in old_gym.old_registry() and location and (location == "gym" or name not in gymnasium.registry):
        return old_gym.make_old(name, args)
    return _make_registered(name, args)


def _import_suite(env_id: str) -> None:
    for package, (prefixes, install) in _SUITES.items():
        if env_id.startswith(prefixes):
            try:
                importlib.import_module(package)
            except ModuleNotFoundError as error:
                raise ValueError(f"'{env_id}' needs the {package} package: {install}") from error


def _make_registered(env_id: str, args: dict[str, Any]) -> gymnasium.Env:
    if env_id not in gymnasium.registry:
        for package in _SUITES:
            with suppress(ModuleNotFoundError):
                importlib.import_module(package)
        nearest = suggest(env_id, [*TASKS, *gymnasium.registry]) or " `memsweep list` shows the built-in tasks."
        raise ValueError(f"There is no environment '{env_id}'.{nearest}")
    try:
        entry = gymnasium.registry[env_id].entry_point
        own_args = {key: value for key, value in args.items() if key not in _GYMNASIUM_ARGS}
        if own_args and entry is not None:
            _check_args(load_env_creator(entry) if isinstance(entry, str) else entry, env_id, own_args, partial=True)
        return gymnasium.make(env_id, disable_env_checker=True, **args)
    except (gymnasium.error.DependencyNotInstalled, ModuleNotFoundError) as error:
        raise ValueError(f"'{env_id}' needs a package that is not installed: {error}") from error


def _check_args(function: Callable, name: str, args: dict[str, Any], *leading: Any, partial: bool = False) -> None:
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


def _as_gymnasium(made: Any, name: str) -> gymnasium.Env:
    if isinstance(made, gymnasium.vector.VectorEnv):
        raise ValueError(f"{name} returned a vector environment. Return one copy; train.num_envs makes the others.")
    for needed in ("observation_space", "action_space", "reset", "step"):
        if not hasattr(made, needed):
            raise ValueError(f"{name} returned a {type(made).__name__}, which has no {needed}. Return an environment.")
    return old_gym.OldGymEnv(made) if old_gym.is_old(made) else made
