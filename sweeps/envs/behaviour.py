"""Plays an environment from fixed seeds, to prove what a score assumes of it, or to find what must be allowed for.

A score assumes that copies leave each other alone, and that they play different episodes if the environment has any.
"""

import gc
import inspect
import math
import random
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import reduce
from itertools import islice
from operator import or_
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel

from analysis.fingerprints import Fingerprint
from archs.interface import Packed
from sweeps.envs.gym_vector import GymVectorEnv
from sweeps.envs.make import make_env, with_args
from sweeps.envs.random_play import random_actions
from sweeps.envs.task_vector import TaskVectorEnv
from sweeps.envs.tasks import TASKS, compiled_task
from sweeps.envs.vector import Episode, Setup, VectorEnv
from sweeps.envs.wrapper_chain import hands_copies, has_lifted_time_limit, normalizers_of, recorder_of, wrapper_chain
from sweeps.spec import EnvConfig, Habits, label_of

SIGNALS = ("observations", "rewards", "episode ends")
_ENOUGH_STEPS, _MOST_STEPS = 256, 1024  # of one play. It goes past the first only if that is quick
_SECONDS = 1.0  # that one play may take
_EPISODES, _EPISODE_STEPS = 24, 8  # of a play that compares episodes
_CONFIRMATIONS = 6  # so that an environment with unseeded noise is not refused by chance


class Behaviour(BaseModel, frozen=True):
    habits: Habits = Habits()
    reports_returns: bool = False  # in `info["episode"]`
    repeats: bool = True  # the same seed and actions give the same play
    disturbed: str | None = None  # the signal of one copy that stepping another changes
    fingerprint: Fingerprint = {}
    corrections: tuple[str, ...] = ()  # what earlier releases got wrong on it, each worded as the end of a sentence

    def notes(self, env: str) -> list[str]:
        """What a reader of its scores must know."""
        sentences = {
            f'{env} reports its own returns in info["episode"], and those are its scores.': self.reports_returns,
            f"{env} draws from a source that no seed reaches. Its scores hold, but will not repeat.": not self.repeats,
            f"{env} plays the same series of episodes whatever the seed, so each run is scored on the first "
            "episodes of that series, which training has seen too.": self.habits.ignores_seed,
        }
        return [sentence for sentence, applies in sentences.items() if applies]


class _Moment(NamedTuple):
    observation: Packed  # on which the action was taken
    reward: float
    ended: bool
    episodes: list[Episode]

    @property
    def signals(self) -> tuple[bytes, float, bool]:
        return b"".join(part.tobytes() for part in self.observation), self.reward, self.ended

    @property
    def numbers(self) -> list[np.ndarray]:
        return [*(part.ravel() for part in self.observation), np.array([self.reward]), np.array([self.ended])]


def needs_playing(env: EnvConfig) -> bool:
    """Our tests vouch for a built-in task."""
    return env.id not in TASKS or bool(env.wrappers)


def observe(env: EnvConfig, shares_a_process: bool = True) -> Behaviour:
    """Of the environment and of its variants under `test_args`, taken together."""
    if not needs_playing(env):
        return Behaviour()
    env = env.model_copy(update={"workers": 0, "info_metrics": ()})
    # By label, since a later launch may put other values before these.
    variants = {label_of(changes) or "0": changes for changes in [{}, *env.test_changes()]}
    found = [_observe(with_args(env, changes), shares_a_process) for changes in variants.values()]
    return Behaviour(
        habits=reduce(or_, (each.habits for each in found)),
        reports_returns=any(each.reports_returns for each in found),
        repeats=all(each.repeats for each in found),
        disturbed=next((each.disturbed for each in found if each.disturbed), None),
        corrections=found[0].corrections,
        fingerprint={
            f"{variant}:{steps}": sums
            for variant, each in zip(variants, found, strict=True)
            for steps, sums in each.fingerprint.items()
        },
    )


def disturbance_message(name: str, signal: str) -> str:
    return (
        f"Copies of {name} affect each other: stepping one changes the {signal} of another. Keep its state on `self`, "
        "and not in its class or module. Or give each copy a process, with `workers` equal to `train.num_envs`."
    )


def _observe(env: EnvConfig, shares_a_process: bool) -> Behaviour:
    first = _play(env)
    second = _play(env, len(first))
    steady = _equal_signals(first, second)
    repeats = len(steady) == len(SIGNALS)
    fingerprint = _fingerprint(second) if repeats else {}
    if compiled_task(env):  # it has no state but what it is handed, and `check_task` has seen to that
        return Behaviour(repeats=repeats, fingerprint=fingerprint)
    episodes = [episode for moment in first for episode in moment.episodes]
    has_recorder, normalizes, corrections = _look_inside(env)
    ignores_seed, needs_seeds = (False, False) if normalizes else _seed_habits(env)  # its statistics drift alike
    has_lives = len({episode.is_reported for episode in episodes}) > 1  # it reports at some ends and not at others
    if ignores_seed or needs_seeds:
        corrections.append("scored the same few episodes many times")
    if has_lives or _reports_other_returns(first):
        corrections.append("scored the sum of its rewards, and not the returns that it reports")
    return Behaviour(
        habits=Habits(ignores_seed=ignores_seed, needs_seeds=needs_seeds, has_lives=has_lives),
        reports_returns=has_recorder or any(episode.is_reported for episode in episodes),
        repeats=repeats,
        disturbed=_disturbed_signal(env, first, steady) if shares_a_process else None,
        fingerprint=fingerprint,
        corrections=tuple(corrections),
    )


def _reports_other_returns(play: list[_Moment]) -> bool:
    paid = 0.0
    for moment in play:
        paid += moment.reward
        if moment.ended:
            if not moment.episodes or not math.isclose(moment.episodes[0].raw_return, paid, rel_tol=1e-3, abs_tol=1e-3):
                return True
            paid = 0.0
    return False


def _one_copy(env: EnvConfig, copy: int, step_limit: int | None = None, needs_seeds: bool = False) -> VectorEnv:
    if task := compiled_task(env):
        return TaskVectorEnv(task, 1, step_limit, env)
    return GymVectorEnv(env, range(copy, copy + 1), step_limit, Setup(copy, habits=Habits(needs_seeds=needs_seeds)))


def _moments(vector: VectorEnv, observation: Packed, action_seed: int, same_actions: bool = False) -> Iterator[_Moment]:
    """With `same_actions`, every episode gets the same ones, so that episodes differ only if the environment does."""
    actions = np.random.default_rng(action_seed)
    while True:
        step = vector.step(random_actions(vector.interface, observation, actions))
        ended = bool(step.terminated[0] or step.truncated[0])
        yield _Moment(observation, float(step.reward[0]), ended, vector.finished_episodes())
        observation, actions = (
            step.observation,
            np.random.default_rng(action_seed) if ended and same_actions else actions,
        )


def _play(env: EnvConfig, steps: int | None = None) -> list[_Moment]:
    """Without `steps`, for as long as the environment's speed allows."""
    with closing(_one_copy(env, 0)) as vector:
        played, started = [], 0.0
        for moment in islice(_moments(vector, vector.reset(0), 0), steps or _MOST_STEPS):
            started = started or time.monotonic()  # the first step may compile
            played.append(moment)
            if not steps and time.monotonic() - started > (_SECONDS if len(played) < _ENOUGH_STEPS else _SECONDS / 10):
                break
        return played


def _equal_signals(first: list[_Moment], second: list[_Moment]) -> set[str]:
    columns = (zip(*(moment.signals for moment in play), strict=True) for play in (first, second))
    return {name for name, one, other in zip(SIGNALS, *columns, strict=True) if one == other}


def _fingerprint(play: list[_Moment]) -> Fingerprint:
    """Each number has a weight of its own, so that swapping two of them, or two steps, shows too."""
    weights = [np.random.default_rng(0).uniform(0.5, 1.5, len(part)) for part in play[0].numbers]
    by_step = np.random.default_rng(1).uniform(0.5, 1.5, len(play))
    sums, fingerprint = np.zeros((len(weights), 2)), {}
    for steps, moment in enumerate(play, 1):
        for total, part, weight in zip(sums, moment.numbers, weights, strict=True):
            terms = part * weight * by_step[steps - 1]
            total += terms.sum(), np.abs(terms).sum()
        if steps.bit_count() == 1:
            fingerprint[str(steps)] = [(total, size) for total, size in sums.tolist()]
    return fingerprint


def _disturbed_signal(env: EnvConfig, alone: list[_Moment], steady: set[str]) -> str | None:
    """One that always repeats when a copy plays alone, and always takes one other course beside a neighbour."""
    if not steady:
        return None
    try:
        suspects = steady - _equal_signals(alone, _play_beside_another(env, len(alone), shield=False))
    except Exception:  # a simulator that allows one copy to a process says so itself, when a run builds two
        return None
    beside = _play_beside_another(env, len(alone)) if suspects else alone
    for _ in range(_CONFIRMATIONS):
        if suspects := suspects - _equal_signals(alone, beside):
            suspects &= _equal_signals(alone, _play(env, len(alone)))
            suspects &= _equal_signals(beside, _play_beside_another(env, len(alone)))
    return next((name for name in SIGNALS if name in suspects), None)


def _play_beside_another(env: EnvConfig, steps: int, shield: bool = True) -> list[_Moment]:
    """Copies may share a random generator, which harms no score. `shield` undoes the neighbour's draws."""
    with closing(_one_copy(env, 1)) as other, closing(_one_copy(env, 0)) as vector:
        others, own = _moments(other, other.reset(1), 1), _moments(vector, vector.reset(0), 0)
        generators = [each for each in gc.get_objects() if _is_generator(each)] if shield else []
        played = []
        for _ in range(steps):
            with _keeping_states(generators):
                next(others)
            played.append(next(own))
        return played


def _is_generator(value: object) -> bool:
    return type(value) is random.Random or issubclass(type(value), np.random.BitGenerator)


@contextmanager
def _keeping_states(generators: list[Any]) -> Iterator[None]:
    with ExitStack() as restore:
        for each in generators:
            if isinstance(each, random.Random):
                restore.callback(each.setstate, each.getstate())
            else:
                restore.callback(setattr, each, "state", each.state)
        if generators and (torch := sys.modules.get("torch")):
            restore.callback(torch.set_rng_state, torch.get_rng_state())
        yield


def _seed_habits(env: EnvConfig) -> tuple[bool, bool]:
    """`ignores_seed` and `needs_seeds`. Starts of episodes come first, since long episodes are too few to compare."""
    for step_limit in (_EPISODE_STEPS, None):
        try:
            first, is_cut = _episodes(env, 0, step_limit)
        except Exception:
            if step_limit is None:
                raise
            continue  # it allows no reset in the middle of an episode
        if len(first) > 2 and len(set(first[1:])) == 1 and len(set(_episodes(env, 0, step_limit, True)[0])) > 1:
            return False, True
        # Each of these is one aspect of every episode, such as an entry of its first observation.
        aspects = {index: values for index, values in enumerate(zip(*first, strict=True)) if len(set(values)) > 1}
        for copy in (1, 2, 3):  # the further ones only confirm, since a rare value may coincide
            other = list(zip(*_episodes(env, copy, step_limit)[0], strict=True)) if aspects else []
            aspects = {index: values for index, values in aspects.items() if other and _agree(values, other[index])}
        if aspects or not is_cut:
            return bool(aspects), False
    return False, False


def _agree(first: tuple[Any, ...], second: tuple[Any, ...]) -> bool:
    common = min(len(first), len(second))
    return first[:common] == second[:common] and len(set(first[:common])) > 1


def _episodes(
    env: EnvConfig, copy: int, step_limit: int | None, needs_seeds: bool = False
) -> tuple[list[tuple[Any, ...]], bool]:
    """The aspects of a copy's first episodes, and whether `step_limit` cut any."""
    episodes: list[tuple[Any, ...]] = []
    moments: list[_Moment] = []
    is_cut, deadline = False, time.monotonic() + _SECONDS
    with closing(_one_copy(env, copy, step_limit, needs_seeds)) as vector:
        for moment in islice(_moments(vector, vector.reset(copy), 0, same_actions=True), 2 * _MOST_STEPS):
            moments.append(moment)
            if moment.ended:
                start, *images = moments[0].observation
                courses = zip(*(each.signals for each in moments), strict=True)
                episodes.append((*start[0].tolist(), *(hash(image.tobytes()) for image in images), *map(hash, courses)))
                moments, is_cut = [], is_cut or any(episode.cut_off for episode in moment.episodes)
            if len(episodes) == _EPISODES or time.monotonic() > deadline:
                break
    return episodes, is_cut


def _look_inside(env: EnvConfig) -> tuple[bool, bool, list[str]]:
    """Whether wrappers record its returns or normalise it, and what earlier releases got wrong that no play shows."""
    with closing(make_env(env)) as made:
        seed = inspect.signature(type(made).reset).parameters.get("seed")
        faults = {
            "reset it with its default seed": seed is not None and seed.default not in (None, seed.empty),
            "ended its episodes at the shorter time limit": has_lifted_time_limit(made),
            "let its wrappers keep an array that it overwrites": _overwrites_its_array(made),
        }
        return (
            recorder_of(made) is not None,
            bool(normalizers_of(made)),
            [words for words, applies in faults.items() if applies],
        )


def _overwrites_its_array(made: Any) -> bool:
    base = wrapper_chain(made)[-1]
    if hands_copies(base):
        with suppress(Exception):  # this only words a note on old runs
            first, second = type(base).reset(base)[0], type(base).step(base, base.action_space.sample())[0]
            return first is second and isinstance(first, np.ndarray | dict)
    return False
