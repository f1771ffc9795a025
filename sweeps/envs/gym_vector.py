"""Copies of a Gymnasium environment in this process, stepped one after another, or as rows of the user's vector."""

import math
from collections import Counter
from typing import Any

import gymnasium
import numpy as np
from gymnasium.wrappers import OrderEnforcing

from archs.interface import Packed
from archs.references import suggest
from sweeps.activity import moved
from sweeps.envs.batch import Batch, Row
from sweeps.envs.make import interface_of, make_env
from sweeps.envs.registry import Place
from sweeps.envs.seeding import seed_globals, seed_spaces
from sweeps.envs.vector_base import Episode, Setup, Step, VectorEnv
from sweeps.envs.wrapper_chain import (
    copied,
    recorder_of,
    reported_return,
    share_a_layer,
    shared_object_message,
    tally_of,
)
from sweeps.spec import EnvConfig


class GymVectorEnv(VectorEnv):
    def __init__(self, env: EnvConfig, copies: range, step_limit: int | None, setup: Setup) -> None:
        """`copies` are numbered within the whole batch, so that a copy's seed does not depend on its process."""
        super().__init__()
        self._config, self._copies, self._step_limit = env, copies, step_limit or math.inf
        self._envs: list[gymnasium.Env] = []
        self._batches: list[tuple[Batch, slice]] = []  # each with the copies that it holds
        made = self._make(setup, 1)
        self.interface = setup.interface or interface_of(made, env)
        interrupts = bool(step_limit) or setup.habits.needs_seeds
        if len(copies) > 1 and isinstance(made, Row) and not env.wrappers and made.batch.can_share(interrupts):
            made.close()
            while (first := len(self._envs)) < len(copies):
                batch = self._make(setup, len(copies) - first).batch
                self._batches.append((batch, slice(first, first + len(batch.rows))))
                self._envs += [Row(batch, row) for row in batch.rows]
        else:
            self._envs.append(made)
            while len(self._envs) < len(copies):
                self._envs.append(self._make(setup, 1))
        if share_a_layer(self._envs):
            raise ValueError(shared_object_message(env.id))
        self._habits, self._recorders = setup.habits, list(map(recorder_of, self._envs))

    def _make(self, setup: Setup, num_envs: int) -> Any:
        """The next copy."""
        place = Place(setup.runner, self._copies[len(self._envs)], setup.runners, num_envs)
        made = make_env(self._config, setup.seed, place)
        moved()
        # That wrapper only checks that a reset comes first, and costs two calls a step.
        return made.env if type(made) is OrderEnforcing else made

    def reset(self, seed: int) -> Packed:
        self._finished, self._clock, self._seed = [], 0, seed
        self._returns, self._started, self._lives = [0.0] * len(self._envs), [0] * len(self._envs), Counter[int]()
        observations, own_seeds = [], []
        for copy, env in zip(self._copies, self._envs, strict=True):
            own_seed, self._global_seed = np.random.SeedSequence([seed, copy]).generate_state(2).tolist()
            seed_globals(self._global_seed)
            seed_spaces(env, seed, copy)
            own_seeds.append(own_seed >> 1)
            if not self._batches:
                observations.append(copied(_observation_of(env.reset(seed=own_seeds[-1]))))
                moved()
        for batch, held in self._batches:
            observations += batch.begin(own_seeds[held])
            moved()
        return self.interface.pack(observations)

    def step(self, actions: np.ndarray) -> Step:
        self._clock = clock = self._clock + 1
        seed_globals(self._global_seed + clock)  # at every step, since other code in this process draws from them too
        returns, started, too_old = self._returns, self._started, clock - self._step_limit
        observations, rewards, finals = [], [], {}
        terminated, truncated = np.zeros(len(returns), bool), np.zeros(len(returns), bool)
        unpacked = self.interface.unpack_actions(actions)
        for batch, held in self._batches:
            batch.step(unpacked[held])
        for index, (env, action) in enumerate(zip(self._envs, unpacked, strict=True)):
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
                    finals[index] = copied(observation)
                observation = self._restart(index, info, is_over, is_out_of_time)
            # The next copy may write into the same array.
            observations.append(observation if type(observation) is int else copied(observation))
        if not math.isfinite(sum(rewards)):
            raise ValueError("The environment returned a reward that is NaN or infinite.")
        final = self.interface.pack([finals.get(i, each) for i, each in enumerate(observations)]) if finals else None
        return Step(self.interface.pack(observations), np.array(rewards, np.float32), terminated, truncated, final)

    def _restart(self, index: int, info: dict[str, Any], is_over: bool, is_out_of_time: bool) -> Any:
        """Reset a copy and return its observation. Its episode counts, unless it has only lost a life."""
        recorder, length = self._recorders[index], self._clock - self._started[index]
        info, reported, tally = copied(info), reported_return(info), recorder and tally_of(recorder)
        observation = _observation_of(self._envs[index].reset(seed=self._next_seed(index)))
        moved()
        self._lives[index] += 1
        goes_on = reported is None and is_over and self._habits.has_lives
        if reported is None and tally:  # the recorder missed this end, and starts again if the game did
            reported, goes_on = tally.total, tally_of(recorder).steps >= tally.steps
        if not goes_on or length >= self._step_limit:
            cut_off = goes_on or not (is_over or is_out_of_time)
            score = self._returns[index] if reported is None else reported
            metrics, lives = self._metrics(info, required=not cut_off), self._lives.pop(index)
            self._finished.append(
                Episode(self._copies[index], score, length, metrics, cut_off, lives, reported is not None)
            )
            self._returns[index], self._started[index] = 0.0, self._clock
        return observation

    def _next_seed(self, index: int) -> int | None:
        if not self._habits.needs_seeds:
            return None  # spelled out, since a `reset` may have a fixed seed as its default
        return np.random.SeedSequence([self._seed, self._copies[index], self._clock]).generate_state(1).item() >> 1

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
