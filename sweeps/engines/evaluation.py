"""Score an actor on fresh episodes. Both engines and `memsweep evaluate` go through here."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass
from itertools import count
from statistics import fmean
from typing import Any, NamedTuple, Protocol

import numpy as np

from archs.interface import Interface, Packed
from sweeps import activity
from sweeps.engines.protocol import Diverged, Evaluation, ExtraKind, ExtraScore
from sweeps.envs.make import with_args
from sweeps.envs.tasks import compiled_task
from sweeps.envs.vector import Episode, Setup, VectorEnv, make_vector_env
from sweeps.spec import RunConfig, RunSpec, label_of

LONGEST_WIPE_INTERVAL = 1024
EVALUATION_SEEDS = 2**62  # far above any seed that training hands an environment


class Actor(Protocol):
    @property
    def has_window(self) -> bool: ...

    def begin(self, copies: int, seed: int, deterministic: bool, /) -> None: ...

    def step(self, observation: Packed, reward: np.ndarray, first: np.ndarray, wipe: Any = False) -> np.ndarray:
        """Packed actions. `wipe`, one flag or one per copy, empties the memory before this step."""

    def with_memory_length(self, memory_length: int, /) -> "Actor": ...


@dataclass(frozen=True)
class Played:
    episodes: list[Episode]

    @property
    def longest(self) -> int:
        return max(episode.length for episode in self.episodes)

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


class Seen(NamedTuple):
    """One step of every copy."""

    observation: Packed
    action: np.ndarray
    reward: np.ndarray
    age: np.ndarray  # steps since its episode began
    counts: np.ndarray  # whether that episode is one of those scored


Watch = Callable[[Seen], None]
PlayAll = Callable[[Sequence[Any], Sequence[RunSpec], int | None], list[Played]]


def play(
    actor: Actor,
    spec: RunSpec,
    wipe_every: int | None = None,
    interface: Interface | None = None,
    watch: Watch | None = None,
) -> Played:
    """Play `evaluation.episodes` episodes. `interface` is how a saved policy reads the spaces, if not as a new one."""
    config, seed = spec.config, EVALUATION_SEEDS + spec.seed
    owed = np.array([config.evaluation.episodes]) if spec.habits.ignores_seed else episodes_per_copy(config)
    with activity.compiling():
        actor.begin(len(owed), action_seed(spec), config.evaluation.deterministic)
    limit, setup = config.evaluation.max_episode_steps, Setup(seed, interface, habits=spec.habits)
    with closing(make_vector_env(config.env, len(owed), limit, setup)) as envs:
        activity.enter(activity.Stage.EVALUATING)
        return _play_out(actor, envs, envs.reset(seed), owed, wipe_every, watch)


def episodes_per_copy(config: RunConfig) -> np.ndarray:
    """Each copy's share is fixed beforehand, so that short episodes are not favoured."""
    wanted = config.evaluation.episodes
    most = -(-wanted // config.train.num_envs)
    copies = -(-wanted // most)
    return wanted // copies + (np.arange(copies) < wanted % copies)


def action_seed(spec: RunSpec) -> int:
    return int(np.random.default_rng(spec.seed).integers(2**31))


def _play_out(
    actor: Actor, envs: VectorEnv, observation: Packed, owed: np.ndarray, wipe_every: int | None, watch: Watch | None
) -> Played:
    """Until each copy has played the episodes that it owes."""
    episodes = []
    reward, ages = np.zeros(owed.size, np.float32), np.zeros(owed.size, int)
    for time in count():
        wipe = (ages > 0) & (ages % wipe_every == 0) if wipe_every else False
        with nullcontext() if time else activity.compiling():
            actions = actor.step(observation, reward, ages == 0, wipe)
        if not np.isfinite(actions).all():
            raise Diverged("The policy's actions are not finite.")
        before, (observation, reward, terminated, truncated) = observation, envs.step(actions)[:4]
        if watch:
            watch(Seen(before, actions, reward, ages, owed > 0))
        ages = np.where(terminated | truncated, 0, ages + 1)
        for episode in envs.finished_episodes():
            if owed[episode.copy]:
                owed[episode.copy] -= 1
                episodes.append(episode)
        if not owed.any():
            break
    return Played(episodes)


def evaluate(actor: Actor, spec: RunSpec) -> Evaluation:
    """The score and info metrics, and for a test run the extra scores that its config asks for."""
    return evaluate_pack(lambda actors, specs, wipe_every: [play(actors[0], specs[0], wipe_every)], [actor], [spec])[0]


def evaluate_pack(play_all: PlayAll, actors: Sequence[Actor], specs: Sequence[RunSpec]) -> list[Evaluation]:
    """The runs must share their phase, their environment and their evaluation's settings."""
    usual = play_all(actors, specs, None)
    extras = [[ExtraScore("info", key, value) for key, value in played.metrics.items()] for played in usual]
    notes = [played.notes() for played in usual]
    for kind, label, what, results in _variations(play_all, actors, specs, usual) if specs[0].phase == "test" else ():
        for run, played in enumerate(results):
            extras[run].append(ExtraScore(kind, label, played.score))
            notes[run] += played.notes(what) if played is not usual[run] else []
    return [Evaluation(played.score, tuple(extras[run]), notes[run]) for run, played in enumerate(usual)]


def _variations(
    play_all: PlayAll, actors: Sequence[Actor], specs: Sequence[RunSpec], usual: list[Played]
) -> Iterator[tuple[ExtraKind, str, str, list[Played]]]:
    """Each extra score's kind and label, what a note calls its episodes, and what each run played."""
    config = specs[0].config
    for changes in config.env.test_changes():
        label = label_of(changes)
        changed = [with_env_args(spec, changes) for spec in specs]
        yield "test_args", label, f"episodes with {label}", play_all(actors, changed, None)
    for length in dict.fromkeys(config.evaluation.memory_length if actors[0].has_window else ()):
        with activity.compiling():
            other_window = [actor.with_memory_length(length) for actor in actors]
        yield "memory_length", str(length), f"episodes with memory_length {length}", play_all(other_window, specs, None)
    for interval in _wipe_intervals(specs[0]) if config.evaluation.memory_probe else ():
        # Where no episode gets as far as a wipe, the same seed would only play the same episodes again.
        is_wiped = [interval < played.longest for played in usual]
        wiped = play_all(actors, specs, interval) if any(is_wiped) else usual
        results = [(wiped if is_wiped[run] else usual)[run] for run in range(len(specs))]
        yield "memory_wipe", str(interval), f"episodes wiped every {interval} steps", results


def with_env_args(spec: RunSpec, changes: dict[str, Any]) -> RunSpec:
    config = spec.config.model_copy(update={"env": with_args(spec.config.env, changes)})
    return spec.model_copy(update={"config": config})


def _wipe_intervals(spec: RunSpec) -> list[int]:
    """1, 2, 4, ... up to the first that spans an episode. The same for every seed, so that they can be averaged."""
    task = compiled_task(spec.config.env)
    span = task.max_steps if task and task.max_steps else LONGEST_WIPE_INTERVAL
    return [2**power for power in range((span - 1).bit_length() + 1)]
