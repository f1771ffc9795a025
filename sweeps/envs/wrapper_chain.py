"""Looks through an environment's wrappers, and mends two ways in which they silently fail to do what they say."""

import copy
import sys
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise, takewhile
from typing import Any, NamedTuple

import numpy as np

# Wrappers whose running statistics would never reach evaluation or a saved policy, and our setting for each.
NORMALIZERS = {"NormalizeObservation": "normalize_obs", "NormalizeReward": "normalize_reward"}
_PASSING_THROUGH = {"TimeLimit", "OrderEnforcing", "PassiveEnvChecker", "RecordEpisodeStatistics", "OldGymEnv"}


def layers_of(env: Any) -> list[Any]:
    """`env` and every environment that it holds, under any attribute, since an adapter need not be a `Wrapper`."""
    layers = [env]
    for layer in layers:
        held = [each for each in getattr(layer, "__dict__", {}).values() if _is_env(each)]
        layers += [each for each in held if not any(each is known for known in layers)]
    return layers


def spaces_of(env: Any) -> Iterator[Any]:
    """Every space that some layer or its class holds, old `gym`'s too."""
    for layer in layers_of(env):
        for owner in (layer, *type(layer).__mro__):
            yield from (each for each in getattr(owner, "__dict__", {}).values() if is_a(each, "Space"))


def stacked_frames(env: Any) -> int | None:
    """How many observations a wrapper stacks, if one does."""
    stacks = (layer for layer in layers_of(env) if is_a(layer, "FrameStackObservation") or is_a(layer, "FrameStack"))
    return next((getattr(layer, "stack_size", None) or layer.num_stack for layer in stacks), None)


def wrapper_chain(env: Any) -> list[Any]:
    """`env`, the `env` that it wraps, and so on inwards."""
    chain = [env]
    while _is_env(inner := getattr(chain[-1], "__dict__", {}).get("env")) and not any(inner is each for each in chain):
        chain.append(inner)
    return chain


def is_a(value: Any, name: str, packages: tuple[str, ...] = ("gym.", "gymnasium.")) -> bool:
    """Whether `value` is of Gymnasium's or old `gym`'s class of this name."""
    return any(kind.__name__ == name and kind.__module__.startswith(packages) for kind in type(value).__mro__)


def _is_env(value: Any) -> bool:
    return hasattr(type(value), "reset") and hasattr(type(value), "step") and hasattr(value, "action_space")


def share_a_layer(copies: list[Any]) -> bool:
    layers = [layer for copy in copies for layer in layers_of(copy)]
    return len({id(layer) for layer in layers}) < len(layers)


def shared_object_message(env_id: str) -> str:
    return (
        f"{env_id} hands out the same environment every time, so its copies would step each other's episodes. "
        "Build a new one inside the function."
    )


def normalizers_of(env: Any) -> list[str]:
    return [name for name in NORMALIZERS if any(_normalizes(each, name) for each in layers_of(env))]


def _normalizes(layer: Any, name: str) -> bool:
    """With `update_running_mean` off, the wrapper is a fixed transformation like any other."""
    return is_a(layer, name) and getattr(layer, "update_running_mean", True)


class Tally(NamedTuple):
    """Of the game that is being played."""

    total: float
    steps: int


def reported_return(info: Any) -> float | None:
    """The environment's own figure, from beneath wrappers that clip rewards or end at each lost life."""
    report = info.get("episode") if isinstance(info, dict) else None
    return float(np.asarray(report["r"]).item()) if isinstance(report, dict) and "r" in report else None


def recorder_of(env: Any) -> Any:
    """The wrapper that writes `info["episode"]`, if it is one whose count we can read in the middle of a game."""
    layers = takewhile(lambda each: not is_a(each, "VectorEnv"), layers_of(env))  # a vector resets before we can read
    return next((each for each in layers if is_a(each, "RecordEpisodeStatistics") or _is_monitor(each)), None)


def tally_of(recorder: Any) -> Tally:
    if _is_monitor(recorder):
        return Tally(float(sum(recorder.rewards)), len(recorder.rewards))
    return Tally(float(np.sum(recorder.episode_returns)), int(np.sum(recorder.episode_lengths)))


def _is_monitor(layer: Any) -> bool:
    return is_a(layer, "Monitor", packages=("stable_baselines3.",))


def copied(value: Any) -> Any:
    """With its own arrays and containers. Much faster than `deepcopy`."""
    if isinstance(value, np.ndarray):
        return value.copy()
    if type(value) in (tuple, list):
        return type(value)(map(copied, value))
    if isinstance(value, dict):
        duplicate = copy.copy(value)
        duplicate.update(zip(value, map(copied, value.values()), strict=True))
        return duplicate
    return value


def hand_wrappers_copies(env: Any) -> None:
    """An environment may write each observation into one array, which a wrapper may keep or change.

    The methods are replaced on the object, since a further layer would hide its attributes from the wrapper.
    """
    for wrapper, inner in pairwise(wrapper_chain(env)):
        if type(wrapper).__name__ not in _PASSING_THROUGH and hasattr(inner, "__dict__") and not hands_copies(inner):
            inner.step, inner.reset = partial(_step_copying, inner.step), partial(_reset_copying, inner.reset)


def hands_copies(layer: Any) -> bool:
    return getattr(layer.step, "func", None) is _step_copying


def _step_copying(step: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
    result = step(*args, **keywords)
    return (copied(result[0]), *result[1:]) if isinstance(result, tuple | list) else result


def _reset_copying(reset: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
    return copied(reset(*args, **keywords))


def lift_shorter_time_limits(env: Any) -> None:
    """A `TimeLimit` replaces the shorter ones inside it, which would otherwise end every episode first."""
    chain = wrapper_chain(env)
    for position, outer in enumerate(chain):
        for inner in takewhile(_keeps_episodes_apart, chain[position + 1 :]) if is_a(outer, "TimeLimit") else ():
            if is_a(inner, "TimeLimit") and (inner._max_episode_steps or 0) < (outer._max_episode_steps or 0):
                inner._max_episode_steps = sys.maxsize


def has_lifted_time_limit(env: Any) -> bool:
    return any(is_a(layer, "TimeLimit") and layer._max_episode_steps == sys.maxsize for layer in wrapper_chain(env))


def time_limit_of(env: Any) -> int | None:
    """The outermost `TimeLimit`'s."""
    return next((layer._max_episode_steps for layer in wrapper_chain(env) if is_a(layer, "TimeLimit")), None)


def _keeps_episodes_apart(layer: Any) -> bool:
    """A wrapper that resets within a step joins episodes into one, as in meta-RL, and the inner limit is then meant."""
    return "reset" not in getattr(getattr(type(layer).step, "__code__", None), "co_names", ())
