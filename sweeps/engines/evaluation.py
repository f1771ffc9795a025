"""Score an actor on fresh episodes. Both engines and `memsweep evaluate` go through here."""

from contextlib import closing, nullcontext
from dataclasses import dataclass
from itertools import count
from statistics import fmean
from typing import Any, Protocol

import numpy as np

from archs.interface import Interface, Packed
from sweeps import activity
from sweeps.engines.protocol import Diverged, Evaluation, ExtraScore
from sweeps.envs.make import with_args
from sweeps.envs.tasks import compiled_task
from sweeps.envs.vector import Episode, Setup, make_vector_env
from sweeps.spec import RunSpec

LONGEST_WIPE_INTERVAL = 1024
_EVALUATION_SEEDS = 2**62  # far above any seed that training hands an environment


class Actor(Protocol):
    @property
    def has_window(self) -> bool: ...

    def begin(self, copies: int, seed: int, deterministic: bool) -> None: ...

    def step(self, observation: Packed, reward: np.ndarray, first: np.ndarray, wipe: Any = False) -> np.ndarray:
        """Packed actions. `wipe`, one flag or one per copy, empties the memory before this step."""

    def with_memory_length(self, memory_length: int, /) -> "Actor": ...


@dataclass(frozen=True)
class Played:
    episodes: list[Episode]
    longest: int

    @property
    def score(self) -> float:
        return fmean(episode.raw_return for episode in self.episodes)

    @property
    def metrics(self) -> dict[str, float]:
        """Each info metric that every episode has. Only one that was cut off can lack any."""
        keys = [key for key in self.episodes[0].metrics if all(key in each.metrics for each in self.episodes)]
        return {key: fmean(episode.metrics[key] for episode in self.episodes) for key in keys}

    def notes(self, what: str = "evaluation episodes") -> list[str]:
        cut_off = sum(episode.cut_off for episode in self.episodes)
        note = (
            f"{cut_off} of {len(self.episodes)} {what} were cut off at {self.longest} steps (test.max_episode_steps)."
        )
        return [note] if cut_off else []


def play(actor: Actor, spec: RunSpec, wipe_every: int | None = None, interface: Interface | None = None) -> Played:
    """Play `evaluation.episodes` episodes. Each copy's share is fixed beforehand, so short ones are not favoured.

    `interface` is how a saved policy reads the spaces, which may not be how a new one would.
    """
    config, wanted = spec.config, spec.config.evaluation.episodes
    per_copy = -(-wanted // config.train.num_envs)
    copies = -(-wanted // per_copy)
    owed = wanted // copies + (np.arange(copies) < wanted % copies)
    episodes: list[Episode] = []
    longest, seed = 0, _EVALUATION_SEEDS + spec.seed
    with activity.compiling():
        actor.begin(copies, int(np.random.default_rng(spec.seed).integers(2**31)), config.evaluation.deterministic)
    limit = config.evaluation.max_episode_steps
    with closing(make_vector_env(config.env, copies, limit, Setup(seed, interface))) as envs:
        activity.enter(activity.Stage.EVALUATING)
        observation = envs.reset(seed)
        reward, ages = np.zeros(copies, np.float32), np.zeros(copies, int)
        for time in count():
            wipe = (ages > 0) & (ages % wipe_every == 0) if wipe_every else False
            with nullcontext() if time else activity.compiling():
                actions = actor.step(observation, reward, ages == 0, wipe)
            if not np.isfinite(actions).all():
                raise Diverged("The policy's actions are not finite.")
            observation, reward = envs.step(actions)[:2]
            ages += 1
            for episode in envs.finished_episodes():
                if owed[episode.copy]:
                    owed[episode.copy] -= 1
                    episodes.append(episode)
                    longest = max(longest, ages.item(episode.copy))
                ages[episode.copy] = 0
            if len(episodes) == wanted:
                break
    return Played(episodes, longest)


def evaluate(actor: Actor, spec: RunSpec) -> Evaluation:
    """The score and info metrics, and for a test run the extra scores that its config asks for."""
    config = spec.config
    played = play(actor, spec)
    extras = [ExtraScore("info", key, value) for key, value in played.metrics.items()]
    notes = played.notes()
    if spec.phase != "test":
        return Evaluation(played.score, tuple(extras), notes)
    if config.env.test_args:
        label = ",".join(f"{key}={value}" for key, value in config.env.test_args.items())
        changed = play(actor, with_env_args(spec, config.env.test_args))
        extras.append(ExtraScore("test_args", label, changed.score))
        notes += changed.notes(f"episodes with {label}")
    if actor.has_window:
        for length in dict.fromkeys(config.evaluation.memory_length):
            with activity.compiling():
                other_window = actor.with_memory_length(length)
            windowed = play(other_window, spec)
            extras.append(ExtraScore("memory_length", str(length), windowed.score))
            notes += windowed.notes(f"episodes with memory_length {length}")
    if config.evaluation.memory_probe:
        for interval in _wipe_intervals(spec):
            # No episode gets as far as a later wipe, so the same seed would only play the same episodes again.
            wiped = play(actor, spec, interval) if interval < played.longest else played
            extras.append(ExtraScore("memory_wipe", str(interval), wiped.score))
            notes += wiped.notes(f"episodes wiped every {interval} steps") if wiped is not played else []
    return Evaluation(played.score, tuple(extras), notes)


def with_env_args(spec: RunSpec, changes: dict[str, Any]) -> RunSpec:
    config = spec.config.model_copy(update={"env": with_args(spec.config.env, changes)})
    return spec.model_copy(update={"config": config})


def _wipe_intervals(spec: RunSpec) -> list[int]:
    """1, 2, 4, ... up to the first that spans an episode. The same for every seed, so that they can be averaged."""
    task = compiled_task(spec.config.env)
    span = task.max_steps if task and task.max_steps else LONGEST_WIPE_INTERVAL
    return [2**power for power in range((span - 1).bit_length() + 1)]
