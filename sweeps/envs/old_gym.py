"""Environments written for `gym`, before Gymnasium."""

import inspect
import sys
from copy import deepcopy
from typing import Any

import gymnasium
from gymnasium import spaces


class OldGymEnv(gymnasium.Env):
    """Takes `gym.spaces`, a `step` of four or five values, and a `reset` with or without a seed and an info."""

    def __init__(self, env: Any) -> None:
        self.env = env
        self.observation_space, self.action_space = _convert(env.observation_space), _convert(env.action_space)
        self._reset_takes_seed = "seed" in inspect.signature(getattr(env, "unwrapped", env).reset).parameters

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None and not self._reset_takes_seed and hasattr(self.env, "seed"):
            self.env.seed(seed)
        given: dict[str, Any] = {"seed": seed} if self._reset_takes_seed else {}
        result = self.env.reset(**given, options=options) if options else self.env.reset(**given)
        return result if self._has_info(result) else (result, {})

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        result = self.env.step(action)
        if len(result) != 4:
            return result
        observation, reward, done, info = result
        truncated = bool(done and info.get("TimeLimit.truncated"))
        return observation, reward, bool(done) and not truncated, truncated, info

    def close(self) -> None:
        if hasattr(self.env, "close"):
            self.env.close()

    def _has_info(self, result: Any) -> bool:
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
            return False
        space = self.observation_space
        second = space[1] if isinstance(space, spaces.Tuple) and len(space) == 2 else None
        return not (isinstance(second, spaces.Dict) and second.keys() == result[1].keys())


def is_old(env: Any) -> bool:
    return not (isinstance(env, gymnasium.Env) and isinstance(env.observation_space, spaces.Space))


def old_registry() -> dict[str, Any]:
    """The ids that `gym` knows, once something has imported it."""
    if "gym" not in sys.modules:
        return {}
    registry = sys.modules["gym"].envs.registry
    return getattr(registry, "env_specs", registry)


def has_private_args(env_id: str) -> bool:
    """Up to gym 0.19, the arguments that an id was registered with are in `_kwargs`."""
    spec = old_registry().get(env_id.rpartition(":")[2])
    return not hasattr(spec, "kwargs") and bool(getattr(spec, "_kwargs", None))


def make_old(spec: Any, args: dict[str, Any]) -> gymnasium.Env:
    # Not `gym.make`, whose last releases add wrappers that refuse four values from `step`.
    load = sys.modules["gym"].envs.registration.load
    factory = spec.entry_point if callable(spec.entry_point) else load(spec.entry_point)
    registered = spec.kwargs if hasattr(spec, "kwargs") else spec._kwargs
    env = OldGymEnv(factory(**{**deepcopy(registered), **args}))
    return gymnasium.wrappers.TimeLimit(env, spec.max_episode_steps) if spec.max_episode_steps else env


def _convert(space: Any) -> Any:
    if isinstance(space, spaces.Space):
        return space
    kinds = {kind.__name__ for kind in type(space).__mro__}
    if "Discrete" in kinds:
        return spaces.Discrete(space.n, start=getattr(space, "start", 0))
    if "Box" in kinds:
        box = spaces.Box(space.low, space.high, space.shape, space.dtype)
        # An infinite integer bound is stored as a finite number, so only these two flags show it.
        box.bounded_below = getattr(space, "bounded_below", box.bounded_below)
        box.bounded_above = getattr(space, "bounded_above", box.bounded_above)
        return box
    if "MultiDiscrete" in kinds:
        return spaces.MultiDiscrete(space.nvec)
    if "MultiBinary" in kinds:
        return spaces.MultiBinary(space.n)
    if "Tuple" in kinds:
        return spaces.Tuple([_convert(child) for child in space.spaces])
    if "Dict" in kinds:
        return spaces.Dict([(key, _convert(child)) for key, child in space.spaces.items()])
    return space  # `obs_keys` may leave it out; if not, the interface names the field
