"""Plays an environment at random, to learn what chance scores, how long episodes are and how large its numbers get."""

import time
from contextlib import closing
from functools import reduce
from operator import getitem
from typing import Any

import numpy as np
from pydantic import BaseModel

from archs.interface import Interface, ObservationField, Packed
from sweeps.envs.make import make_env
from sweeps.envs.tasks import compiled_task
from sweeps.envs.vector import Episode, Setup, make_vector_env
from sweeps.spec import EnvConfig, Habits

LONGEST_EPISODE = 20_000
_STEPS, _EPISODES = 10_000, 400  # either is enough
_CORRELATED, _SYMBOLS = 0.3, 64
_TASK_COPIES = 64  # a built-in task steps them all in the time of one


class RandomPlay(BaseModel, frozen=True):
    episodes: int
    mean_return: float
    return_deviation: float
    episode_length: float  # the mean, of a life where an episode has several
    longest_episode: int  # likewise
    pays_for_lasting: bool  # longer episodes return more, so training will lengthen them
    ever_ends: bool  # by itself, and not only by being cut off
    largest_reward: float  # in magnitude
    observation_size: float | None  # the largest root mean square of any continuous entry
    shows_symbols: bool  # it has no image, and its numbers take few values
    largest_pixel: float  # of any image, or else 0
    out_of_bounds: str | None  # the first value seen outside its Box, in words
    step_seconds: float = 0  # of one copy


def play_randomly(
    env: EnvConfig, step_limit: int, seconds: float, habits: Habits | None = None, patience: float = 0
) -> RandomPlay | None:
    """Uniform actions, from one fixed seed. It stops after `seconds`, but waits `patience` for a first episode."""
    env = env.model_copy(update={"workers": 0, "info_metrics": ()})
    copies = _TASK_COPIES if compiled_task(env) else 1
    random, started = np.random.default_rng(0), 0.0
    episodes: list[Episode] = []
    vectors: list[np.ndarray] = []
    playing, largest_reward, largest_pixel = set(range(copies)), 0.0, 0.0
    with closing(
        make_vector_env(env, copies, min(step_limit, LONGEST_EPISODE), Setup(habits=habits or Habits()))
    ) as vector:
        observation, steps = vector.reset(seed=0), 0
        while playing and (not started or time.monotonic() - started < max(seconds, 0 if episodes else patience)):
            if len(vectors) * copies < _STEPS:
                vectors.append(observation[0])
                largest_pixel = max([largest_pixel, *(float(image.max()) for image in observation[1:])])
            step = vector.step(random_actions(vector.interface, observation, random))
            started = started or time.monotonic()  # the first step may compile
            steps += copies
            observation, largest_reward = step.observation, max(largest_reward, abs(step.reward).max())
            # A copy stops only at the end of an episode, since dropping unfinished ones would favour short ones.
            for episode in vector.finished_episodes():
                if episode.copy in playing:
                    episodes.append(episode)
                    if len(vectors) * copies >= _STEPS or len(episodes) >= _EPISODES:
                        playing.remove(episode.copy)
        stepping = time.monotonic() - started
    if not episodes:
        return None
    returns = np.array([episode.raw_return for episode in episodes])
    lengths = np.array([episode.length / episode.lives for episode in episodes])
    seen = _continuous_fields(vector.interface, np.concatenate(vectors).astype(float))
    return RandomPlay(
        episodes=len(episodes),
        mean_return=returns.mean(),
        return_deviation=returns.std(),
        episode_length=sum(episode.length for episode in episodes) / sum(episode.lives for episode in episodes),
        longest_episode=int(np.ceil(lengths.max())),
        pays_for_lasting=bool(
            np.ptp(lengths) and np.ptp(returns) and np.corrcoef(lengths, returns)[0, 1] > _CORRELATED
        ),
        ever_ends=not all(episode.cut_off for episode in episodes),
        largest_reward=largest_reward,
        observation_size=max((np.sqrt((each**2).mean(axis=0)).max() for each in seen.values()), default=None),
        shows_symbols=not vector.interface.image_fields
        and all(len(np.unique(each)) <= _SYMBOLS for each in seen.values()),
        largest_pixel=largest_pixel,
        out_of_bounds=_out_of_bounds(env, seen),
        step_seconds=stepping / steps,
    )


def random_actions(interface: Interface, observation: Packed, random: np.random.Generator) -> np.ndarray:
    """Packed, one for each copy. Each choice is the allowed one that draws the highest number."""
    copies, sizes = len(observation[0]), interface.choice_sizes
    draws = random.random((copies, sum(sizes)))
    if interface.mask_width:
        draws += observation[0][:, -interface.mask_width :] > 0
    choices = [draws[:, end - size : end].argmax(axis=1) for size, end in zip(sizes, np.cumsum(sizes), strict=True)]
    return np.column_stack([*choices, random.uniform(-1, 1, (copies, interface.continuous_size))]).astype(np.float32)


def _continuous_fields(interface: Interface, vectors: np.ndarray) -> dict[ObservationField, np.ndarray]:
    ends = np.cumsum([field.width for field in interface.vector_fields])
    return {
        field: vectors[:, end - field.width : end]
        for field, end in zip(interface.vector_fields, ends, strict=True)
        if field.kind == "continuous" and field.width
    }


def _out_of_bounds(env: EnvConfig, seen: dict[ObservationField, np.ndarray]) -> str | None:
    with closing(make_env(env)) as made:
        space: Any = made.observation_space
    for field, values in seen.items():
        box = reduce(getitem, field.path, space)
        low, high = box.low.ravel(), box.high.ravel()
        outside = ~np.isclose(values, np.clip(values, low, high), rtol=1e-4, atol=1e-6)
        if outside.any():
            row, entry = np.argwhere(outside)[0]
            return f"{field.name}[{entry}] was {values[row, entry]:g}, outside [{low[entry]:g}, {high[entry]:g}]"
    return None
