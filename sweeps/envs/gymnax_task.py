"""A gymnax environment as a task. Importing this loads JAX, which runs it on the host too."""

import dataclasses
import inspect
import json
import os
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any, ClassVar

import gymnax
import jax
import numpy as np
from gymnasium import spaces
from gymnax.environments.bsuite.memory_chain import MemoryChain
from gymnax.environments.environment import Environment
from gymnax.environments.spaces import gymnax_space_to_gym_space
from jax import numpy as jnp

from archs.references import suggest
from sweeps.envs.arrays import NUMPY, Array, Namespace
from sweeps.envs.task import State, Task, Transition

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or a process that only plays takes 75% of a GPU

_NUMBERS: dict[Any, tuple[type, ...]] = {int: (int,), float: (int, float), bool: (bool,)}


class _Game:
    """One copy's functions, on a flat state that holds the last observation too, mapped over copies."""

    def __init__(self, env: Any, params: Any) -> None:
        self.env, self.params = env, params
        self.observation_space = gymnax_space_to_gym_space(env.observation_space(params))
        self.action_space = space = gymnax_space_to_gym_space(env.action_space(params))
        if not (isinstance(space, spaces.Discrete) or (isinstance(space, spaces.Box) and _is_scalable(space))):
            raise ValueError(f"its actions must be Discrete, or floats between finite bounds, not {space}")
        self._like, self._structure = jax.tree.flatten(jax.eval_shape(self._first, np.zeros(2, np.float32)))
        self.reset = jax.jit(jax.vmap(lambda noise: self._flat(self._first(noise))))
        self.step = jax.jit(jax.vmap(self._step))

    def observation(self, state: State) -> Any:
        return jax.tree.unflatten(self._structure, state)[0]

    def _first(self, noise: Array) -> tuple[Any, Any]:
        observation, state = self.env.reset(_key(noise), self.params)
        return _shaped(self.observation_space, observation), state

    def _step(self, flat: State, action: Array, noise: Array) -> Transition:
        """Where an episode ends, the caller resets, and reads only the observation of what this returns."""
        env, space = self.env, self.action_space
        _, state = jax.tree.unflatten(self._structure, map(_restored, flat, self._like))
        if isinstance(space, spaces.Box):
            action = space.low + (action.reshape(space.shape) + 1) * (space.high - space.low) / 2
        arguments = (_key(noise), state, action.reshape(space.shape).astype(_dtype(space)), self.params)
        if getattr(type(env), "step", None) is Environment.step:  # which would add a second reset to every step
            observation, state, reward, terminated, _ = env.step_env(*arguments)
            truncated = env.is_truncated(state, self.params)
        elif len(result := env.step(*arguments)) == 6:
            observation, (state, reward, terminated, truncated) = result[5]["final_observation"], result[1:5]
        else:
            raise ValueError("`step` must return (obs, state, reward, terminated, truncated, info), as in gymnax 1.")
        terminated, truncated = (jnp.asarray(each, bool).reshape(()) for each in (terminated, truncated))
        flat = self._flat((_shaped(self.observation_space, observation), state))
        return flat, jnp.asarray(reward, jnp.float32).reshape(()), terminated, truncated & ~terminated

    def _flat(self, nest: tuple[Any, Any]) -> State:
        pairs = zip(jax.tree.leaves(nest), self._like, strict=True)
        return tuple(jax.random.key_data(x) if _is_key(like) else jnp.asarray(x, like.dtype) for x, like in pairs)


class GymnaxTask(Task):
    """`args` go to the factory if it names them, and otherwise replace fields of the environment's `params`."""

    factory: ClassVar[Callable[..., Any]]
    name: ClassVar[str]
    needs_jax = truncates = True
    noise_size = 2  # a random key

    def __init__(self, **args: Any) -> None:
        self._game = _game(type(self), json.dumps(args, sort_keys=True))
        named = inspect.signature(self.factory).parameters
        self.options = vars(self._game.params) | {key: each.default for key, each in named.items()} | args
        self.configure()

    def configure(self) -> None:
        game = self._game
        self.observation_space, self.action_space = game.observation_space, game.action_space
        if type(game.env).__module__.startswith("gymnax.environments."):  # a user's clock may not start at 0
            self.limits_apart = max(game.params.max_steps_in_episode, 1)
        if type(game.env) is MemoryChain:
            self.score_range, self.dependency = (-1.0, 1.0), game.params.memory_length - 1
            self.memory_kind, self.delay_key = "holding a cue", "memory_length"  # type: ignore[misc]

    def reset(self, xp: Namespace, noise: Array) -> State:
        return _for(xp, self._game.reset(noise))

    def observe(self, xp: Namespace, state: State) -> Array:
        return self._game.observation(state)

    def step(self, xp: Namespace, state: State, action: Array, noise: Array) -> Transition:
        return _for(xp, self._game.step(tuple(state), action, noise))

    def as_observation(self, row: Any) -> Any:
        return row


@cache
def task_of(factory: Callable[..., Any], name: str) -> type[GymnaxTask]:
    """Compiled programs are kept by a task's class, so each factory has one."""
    return type("GymnaxTask", (GymnaxTask,), {"factory": staticmethod(factory), "name": name})


@cache
def registered_task(name: str) -> type[GymnaxTask]:
    if name not in gymnax.registered_envs:
        raise ValueError(f"gymnax has no environment '{name}'.{suggest(name, gymnax.registered_envs)}")
    return task_of(lambda **args: gymnax.make(name, **args), name)


@lru_cache(32)
def _game(task: type[GymnaxTask], args_json: str) -> _Game:
    args, named = json.loads(args_json), inspect.signature(task.factory).parameters
    own, others = {key: args.pop(key) for key in named if key in args}, args
    try:
        env, params = _with_params(task.factory(**own))
        fields = {field.name: field.type for field in dataclasses.fields(params)}
        if further := {key: value for key, value in others.items() if key not in fields}:
            passes_on = inspect.getfullargspec(task.factory).varkw
            known = [*inspect.signature(type(env) if passes_on else task.factory).parameters, *fields]
            for key in further.keys() - known if isinstance(env, Environment) or not passes_on else ():
                raise ValueError(f"there is no argument '{key}'. It takes: {', '.join(known)}.{suggest(key, known)}")
            env, params = _with_params(task.factory(**own, **further))
        changes = {key: _parameter(key, others[key], fields[key]) for key in others.keys() - further}
        return _Game(env, dataclasses.replace(params, **changes))
    except (TypeError, ValueError) as error:
        message = str(error).strip().partition("\n")[0]
        raise ValueError(f"{task.name}: {message}").with_traceback(error.__traceback__) from None


def _with_params(made: Any) -> tuple[Any, Any]:
    return made if isinstance(made, tuple) else (made, made.default_params)


def _parameter(key: str, value: Any, annotation: Any) -> Any:
    """A length of 2.5 would never be reached, and nothing in gymnax says so."""
    if annotation in _NUMBERS and type(value) not in _NUMBERS[annotation]:
        raise ValueError(f"{key} must be of the type {annotation.__name__}, not {value!r}.")
    return float(value) if annotation is float else jnp.array(value) if isinstance(value, list) else value


def _shaped(space: spaces.Space, seen: Any) -> Any:
    """As plain containers of arrays, with the shapes and dtypes that the space declares."""
    if isinstance(space, spaces.Dict):
        parts = seen if isinstance(seen, dict) else vars(seen)
        return {key: _shaped(child, parts[key]) for key, child in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_shaped(child, part) for child, part in zip(space, seen, strict=True))
    shape = space.shape or ()
    if jnp.shape(jnp.squeeze(seen)) != tuple(size for size in shape if size != 1):
        raise ValueError(f"an observation has the shape {jnp.shape(seen)}, but its space says {shape}.")
    return jnp.asarray(seen, _dtype(space)).reshape(shape)


def _dtype(space: spaces.Space) -> Any:
    return jax.dtypes.canonicalize_dtype(space.dtype)


def _is_scalable(box: spaces.Box) -> bool:
    return box.is_bounded() and np.dtype(box.dtype).kind == "f"


def _key(noise: Array) -> Array:
    """A float32 from 0 to 1 holds at most 24 random bits."""
    return jax.random.wrap_key_data((noise * 2**24).astype(jnp.uint32), impl="threefry2x32")


def _is_key(like: Any) -> bool:
    return jax.dtypes.issubdtype(like.dtype, jax.dtypes.prng_key)


def _restored(part: Array, like: Any) -> Array:
    return jax.random.wrap_key_data(part, dtype=like.dtype) if _is_key(like) else part


def _for(xp: Namespace, results: Any) -> Any:
    return jax.device_get(results) if xp is NUMPY else results
