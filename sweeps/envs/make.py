"""Build one copy of an environment from its config, and say what is known about it."""

import inspect
from contextlib import closing
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import gymnasium

from analysis.cells import MemoryKind
from archs.interface import Interface
from archs.references import resolve, suggest
from sweeps.envs import old_gym
from sweeps.envs.batch import Batch, Row, rows_for
from sweeps.envs.gymnax_lookup import is_gymnax
from sweeps.envs.registry import Place, check_args, find_factory
from sweeps.envs.seeding import seed_construction, seed_globals
from sweeps.envs.task import TaskEnv
from sweeps.envs.tasks import task_class
from sweeps.envs.wrapper_chain import (
    hand_wrappers_copies,
    layers_of,
    lift_shorter_time_limits,
    stacked_frames,
    time_limit_of,
)
from sweeps.envs.wrappers import WRAPPERS
from sweeps.spec import EnvConfig

_REWARD_KEEPING_PACKAGES = ("popgym.wrappers", "gymnasium.wrappers.stateful_observation")


@dataclass(frozen=True)
class EnvFacts:
    interface: Interface
    legacy_interface: Interface  # as the first release read the same spaces
    score_range: tuple[float, float] | None
    time_limit: int | None
    dependency: int | None
    delay_key: str | None
    memory_kind: MemoryKind | None


class ResetOptions(gymnasium.Wrapper):
    def __init__(self, env: gymnasium.Env, options: dict[str, Any]) -> None:
        super().__init__(env)
        self._options = options

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        return self.env.reset(seed=seed, options=deepcopy(self._options))  # an environment may pop what it reads


def make_env(env: EnvConfig, seed: int = 0, place: Place = Place()) -> gymnasium.Env:  # noqa: B008 (a tuple)
    """Raises ValueError, with the nearest name, for an unknown id, wrapper or argument."""
    seed_globals(0)  # what a module draws as it is imported must not depend on the run that happens to import it
    factory = find_factory(env.id, env.args)
    wraps = [_wrapper(each.id) for each in env.wrappers]
    seed_construction(seed, place.vector_index)
    # Each copy gets arguments of its own, which it may keep and change.
    made = factory(deepcopy(env.args), place)
    if isinstance(made, gymnasium.vector.VectorEnv):
        batch = Batch(made, rows_for(made, range(place.vector_index, place.vector_index + place.num_envs)), env.id)
        made = Row(batch, batch.rows[0])
    made = _as_gymnasium(made, env.id)
    for wrapper, wrap in zip(env.wrappers, wraps, strict=True):
        check_args(wrap, wrapper.id, wrapper.args, made)
        made = _as_gymnasium(wrap(made, **deepcopy(wrapper.args)), wrapper.id)
    hand_wrappers_copies(made)
    lift_shorter_time_limits(made)
    return ResetOptions(made, env.reset_options) if env.reset_options else made


def _wrapper(name: str) -> Any:
    """A bare name is one of ours or of Gymnasium's."""
    if ":" in name:
        return resolve(name)
    if name not in WRAPPERS and not hasattr(gymnasium.wrappers, name):
        raise ValueError(f"There is no wrapper '{name}'.{suggest(name, [*WRAPPERS, *gymnasium.wrappers.__all__])}")
    return WRAPPERS.get(name) or getattr(gymnasium.wrappers, name)


def interface_of(made: gymnasium.Env, env: EnvConfig, legacy: bool = False) -> Interface:
    spaces = (made.observation_space, made.action_space)
    return Interface.of(*spaces, env.obs_keys, env.action_mask, frames=stacked_frames(made), legacy=legacy)


def with_args(env: EnvConfig, changes: dict[str, Any]) -> EnvConfig:
    return env.model_copy(update={"args": {**env.args, **changes}, "test_args": {}})


def describe_env(env: EnvConfig) -> EnvFacts:
    if env.info_metrics and not env.wrappers and task_class(env.id, env.args):
        raise ValueError(f"info_metrics: the task {env.id} has an empty info. Remove the key.")
    with closing(make_env(env)) as made:
        wrapped = made.env if isinstance(made, ResetOptions) else made
        if env.reset_options and not any(map(_reads_options, layers_of(wrapped))):
            raise ValueError(f"reset_options: the reset of {env.id} takes no options. Set its `args` instead.")
        task = made.unwrapped.task if isinstance(made.unwrapped, TaskEnv) else None
        declared: tuple[Any, Any, Any] = (
            (task.dependency, task.delay_key, task.memory_kind) if task else (None, None, None)
        )
        interfaces = interface_of(made, env), interface_of(made, env, legacy=True)
        inside = made.unwrapped.inside if isinstance(made.unwrapped, Row) else None
        limits = filter(None, [time_limit_of(made), time_limit_of(inside), task.max_steps if task else None])
        facts = EnvFacts(*interfaces, _known_score_range(wrapped, env), min(limits, default=None), *declared)
    for changes in env.test_changes():
        try:
            changed = describe_env(with_args(env, changes))
        except ValueError as error:
            raise ValueError(f"test_args: {error}") from error
        if not facts.interface.fits(changed.interface):
            raise ValueError("test_args change the observation or action space, so a trained policy cannot run there.")
    return facts


def _reads_options(layer: Any) -> bool:
    """Whether its `reset` uses `options`. Gymnasium's wrappers and our adapters only pass them on, or drop them."""
    if type(layer).reset.__module__.startswith(("gymnasium.core", "gymnasium.wrappers", "sweeps.envs")):
        return False
    parameters = inspect.signature(type(layer).reset).parameters.values()
    return any(each.name == "options" or each.kind is each.VAR_KEYWORD for each in parameters)


def _as_gymnasium(made: Any, name: str) -> gymnasium.Env:
    if isinstance(made, gymnasium.vector.VectorEnv):
        raise ValueError(f"{name} returned a vector environment. A wrapper takes one copy, and returns one.")
    if is_gymnax(made):
        raise ValueError(f"{name} made a gymnax environment. Return it directly, from a file that imports gymnax.")
    for needed in ("observation_space", "action_space", "reset", "step"):
        if not hasattr(made, needed):
            raise ValueError(f"{name} returned a {type(made).__name__}, which has no {needed}. Return an environment.")
    return old_gym.OldGymEnv(made) if old_gym.is_old(made) else made


def _known_score_range(made: gymnasium.Env, env: EnvConfig) -> tuple[float, float] | None:
    bare = made.unwrapped
    if env.wrappers and not _wrappers_keep_returns(made, len(env.wrappers)):
        return None
    if isinstance(bare, TaskEnv):
        return bare.task.score_range
    if env.id.startswith("popgym-"):
        return (0.0, 1.0) if "cartpole" in env.id.lower() else (-1.0, 1.0)
    if env.id.startswith("MiniGrid-"):
        return (-1.0, 1.0) if "Dynamic-Obstacles" in env.id else (0.0, 1.0)
    return None


def _wrappers_keep_returns(made: gymnasium.Env, count: int) -> bool:
    for _ in range(count):
        only_transforms = isinstance(made, gymnasium.ObservationWrapper | gymnasium.ActionWrapper)
        if not isinstance(made, gymnasium.Wrapper):
            return False
        if not only_transforms and not type(made).__module__.startswith(_REWARD_KEEPING_PACKAGES):
            return False
        made = made.env
    return True
