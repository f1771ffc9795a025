"""Copies of a Gymnasium environment, stepped one after another in this process."""

import math
from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium.wrappers import OrderEnforcing

from archs.interface import Packed
from archs.references import suggest
from sweeps.activity import moved
from sweeps.envs.copies import share_a_layer, shared_object_message
from sweeps.envs.finding import Place
from sweeps.envs.make import interface_of, make_env
from sweeps.envs.seeding import seed_globals, seed_spaces
from sweeps.envs.vector_base import Episode, Setup, Step, VectorEnv
from sweeps.spec import EnvConfig


class GymVectorEnv(VectorEnv):
    def __init__(self, env: EnvConfig, copies: range, step_limit: int | None, setup: Setup) -> None:
        """`copies` are numbered within the whole batch, so that a copy's seed does not depend on its process."""
        super().__init__()
        self._config, self._copies, self._step_limit = env, copies, step_limit or math.inf
        self._envs = []
        for copy in copies:
            made = make_env(env, setup.seed, Place(setup.runner, copy, setup.runners))
            moved()
            # That wrapper only checks that a reset comes first, and costs two calls a step.
            self._envs.append(made.env if type(made) is OrderEnforcing else made)
        if share_a_layer(self._envs):
            raise ValueError(shared_object_message(env.id))
        self.interface = setup.interface or interface_of(self._envs[0], env)

    def reset(self, seed: int) -> Packed:
        self._finished, self._clock = [], 0
        self._returns, self._started = [0.0] * len(self._envs), [0] * len(self._envs)
        observations = []
        for copy, env in zip(self._copies, self._envs, strict=True):
            own_seed, self._global_seed = np.random.SeedSequence([seed, copy]).generate_state(2).tolist()
            seed_globals(self._global_seed)
            seed_spaces(env, seed, copy)
            observations.append(_observation_of(env.reset(seed=own_seed >> 1)))
            moved()
        return self.interface.pack(observations)

    def step(self, actions: np.ndarray) -> Step:
        self._clock = clock = self._clock + 1
        seed_globals(self._global_seed + clock)  # at every step, since other code in this process draws from them too
        returns, started, too_old = self._returns, self._started, clock - self._step_limit
        observations, rewards, finals = [], [], {}
        terminated, truncated = np.zeros(len(returns), bool), np.zeros(len(returns), bool)
        for index, (env, action) in enumerate(zip(self._envs, self.interface.unpack_actions(actions), strict=True)):
            result = env.step(action)
            moved()
            try:
                observation, reward, is_over, is_out_of_time, info = result
                reward = float(reward)
            except (TypeError, ValueError):
                observation, reward, is_over, is_out_of_time, info = _unusual_step(result)
            rewards.append(reward)
            returns[index] += reward
            if is_over or is_out_of_time or started[index] <= too_old:
                if is_over:
                    terminated[index] = True
                else:
                    truncated[index] = True
                    finals[index] = deepcopy(observation)  # the reset may write into the same buffer
                cut_off = not (is_over or is_out_of_time)
                metrics = self._metrics(info, required=not cut_off)
                length = clock - started[index]
                self._finished.append(Episode(self._copies[index], returns[index], length, metrics, cut_off))
                returns[index], started[index] = 0.0, clock
                observation = _observation_of(env.reset())
                moved()
            observations.append(observation)
        if not math.isfinite(sum(rewards)):
            raise ValueError("The environment returned a reward that is NaN or infinite.")
        final = self.interface.pack([finals.get(i, each) for i, each in enumerate(observations)]) if finals else None
        return Step(self.interface.pack(observations), np.array(rewards, np.float32), terminated, truncated, final)

    def close(self) -> None:
        for env in self._envs:
            env.close()
            moved()

    def _metrics(self, info: dict[str, Any], required: bool) -> dict[str, float]:
        return {key: _metric(info, key) for key in self._config.info_metrics if required or key in info}


def _metric(info: dict[str, Any], key: str) -> float:
    if key not in info:
        # Averaging only the episodes that have it would turn "set on success" into a success rate of 1.
        names = [str(name) for name in info]
        raise ValueError(
            f"info_metrics: an episode's last info has no '{key}' (it has: {', '.join(names) or 'nothing'}). "
            f"Set it at the end of every episode.{suggest(key, names)}"
        )
    value = np.asarray(info[key])
    if value.size != 1 or value.dtype.kind not in "biuf" or not np.isfinite(value).all():
        raise ValueError(f"info_metrics: '{key}' must be one finite number, not {info[key]!r}.")
    return float(value.item())


def _observation_of(result: Any) -> Any:
    if not (isinstance(result, tuple) and len(result) == 2):
        raise ValueError("The environment's reset() must return (observation, info).")
    return result[0]


def _unusual_step(result: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
    """Accept a reward wrapped in an array, and explain anything else."""
    if not (isinstance(result, tuple | list) and len(result) == 5):
        raise ValueError("The environment's step() must return (observation, reward, terminated, truncated, info).")
    observation, reward, terminated, truncated, info = result
    if np.size(reward) != 1 or np.asarray(reward).dtype.kind not in "biuf":
        raise ValueError(f"The environment's reward must be one number, not {reward!r}.")
    return observation, float(np.asarray(reward).item()), terminated, truncated, info
