"""Training as a pure function, `iteration(state, numbers) -> state, metrics`, and the programs made of it.

Compiling takes as long as a short run, so a process keeps its programs by shape.
"""

import json
from collections.abc import Hashable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from keras import ops

from archs import backend, cpu
from archs.acting import ActingStep
from archs.backend import Tensor
from archs.interface import Interface
from archs.network import classes_of
from archs.spec import NetworkSpec
from sweeps.engines.fused.episodes import Counts, EpisodeTally, count_episodes, discounted_return
from sweeps.engines.fused.host_rollout import HostRollout
from sweeps.engines.fused.learner import Learned, Learner, Switches
from sweeps.engines.fused.rollout import Position, Trajectory
from sweeps.engines.fused.task_rollout import TaskRollout, TaskWorld
from sweeps.engines.protocol import Diagnostics
from sweeps.envs.tasks import compiled_task
from sweeps.spec import SCALAR_KEYS, RunConfig, Schedule

# What an iteration reports: whether its loss and weights stayed finite, and then the fields of `Progress`.
METRICS = ("is_finite", *Counts._fields[:3], *Diagnostics._fields, "episode_length", "discounted_return")
MOST_ITERATIONS = 32  # in one call
SHAPES_KEPT = 16
_ROLLOUT, _SHUFFLE = range(2)


class RunState(NamedTuple):
    """All that changes as a run trains."""

    iteration: Tensor
    learned: Learned
    position: Position
    tally: EpisodeTally


class Numbers(NamedTuple):
    """All that tells two runs of one shape apart. Each of `SCALAR_KEYS` moves in a straight line, and then stays."""

    seed: Tensor
    start: Tensor
    change: Tensor
    iterations: Tensor  # that the change takes

    @classmethod
    def of(cls, config: RunConfig, seed: int) -> "Numbers":
        """A limit that is not set is infinite."""
        lines = [
            (each.linear[0], each.linear[1] - each.linear[0], (each.over or config.steps) / config.train.batch_steps)
            if isinstance(each, Schedule)
            else (np.inf if each is None else each, 0, 1)
            for each in map(config.train.setting, SCALAR_KEYS)
        ]
        return cls(np.int32(seed), *np.array(lines, np.float32).T)

    def scalars(self, iteration: Tensor) -> Tensor:
        return self.start + self.change * ops.minimum(ops.cast(iteration, "float32") / self.iterations, 1.0)


class _Layout(NamedTuple):
    """The settings, besides the learner's, that change an iteration's program."""

    num_envs: int
    rollout_length: int
    num_epochs: int
    minibatches: int
    minibatch_sequences: int
    bootstrap_truncated: bool
    log_discounted_return: bool


class Iteration:
    """For one run. All its randomness is a function of the run's seed and the iteration's number."""

    def __init__(self, learner: Learner, world: TaskWorld | None, layout: _Layout) -> None:
        self.learner, self.network, self.layout = learner, learner.network, layout
        self.rollout = TaskRollout(self.network, world, layout.bootstrap_truncated) if world else None

    def __call__(self, state: RunState, numbers: Numbers) -> tuple[RunState, Tensor]:
        return self.learn(state, numbers, *self.roll_out(state, numbers))

    def repeated(self, count: Tensor, state: RunState, numbers: Numbers) -> tuple[RunState, Tensor]:
        """The first `count` of the `MOST_ITERATIONS` rows hold the metrics."""

        def step(index: Tensor, carry: tuple[RunState, Tensor]) -> tuple[RunState, Tensor]:
            state, metrics = self(carry[0], numbers)
            return state, ops.where(np.arange(MOST_ITERATIONS, dtype="int32")[:, None] == index, metrics, carry[1])

        return backend.loop(step, (state, ops.zeros((MOST_ITERATIONS, len(METRICS)))), count)

    def roll_out(self, state: RunState, numbers: Numbers) -> tuple[Position, Trajectory]:
        """On a task. `HostRollout` does this on a Gymnasium environment."""
        assert self.rollout is not None
        return self.rollout.run(state.learned.weights, state.position, self.noise(state.iteration, numbers.seed))

    def learn(
        self, state: RunState, numbers: Numbers, position: Position, trajectory: Trajectory
    ) -> tuple[RunState, Tensor]:
        """All that follows the rollout. A Gymnasium environment counts its own episodes."""
        scalars, order = numbers.scalars(state.iteration), self.order(state.iteration, numbers.seed)
        learned, is_finite, diagnostics = self.learner.update(state.learned, trajectory, scalars, order)
        tally, played, unknown = state.tally, (trajectory.reward, trajectory.ended), ops.array(np.nan, "float32")
        counts, discounted = Counts(*[unknown] * 4), unknown
        if self.rollout:
            tally, counts = count_episodes(tally, *played)
        if self.layout.log_discounted_return:
            tally, discounted = discounted_return(tally, *played, scalars[SCALAR_KEYS.index("gamma")])
        metrics = [ops.cast(is_finite, "float32"), *counts[:3], *ops.unstack(diagnostics), counts[3], discounted]
        return RunState(state.iteration + 1, learned, position, tally), ops.stack(metrics)

    def replay(self, state: RunState, numbers: Numbers, trajectory: Trajectory) -> Tensor:
        """The log-probabilities that training gives the actions of the first minibatch."""
        return self.learner.replay(state.learned.weights, trajectory, self.order(state.iteration, numbers.seed)[0])

    def noise(self, iteration: Tensor, seed: Tensor) -> Tensor:
        """Uniform, for the actions and a task."""
        size = (self.rollout or self.network.distribution).noise_size
        return backend.uniform(seed, iteration, _ROLLOUT, (self.layout.rollout_length, self.layout.num_envs, size))

    def order(self, iteration: Tensor, seed: Tensor) -> Tensor:
        """The sequences of each minibatch. Each epoch shuffles them all, and skips those that fill no minibatch."""
        layout = self.layout
        sequences = layout.num_envs * layout.rollout_length // self.network.spec.max_seq_len
        keys = backend.uniform(seed, iteration, _SHUFFLE, (layout.num_epochs, sequences))
        _, shuffled = ops.top_k(keys, layout.minibatches * layout.minibatch_sequences)
        return ops.reshape(shuffled, (-1, layout.minibatch_sequences))


class PackPrograms:
    """An iteration and its parts for a pack, so with the run as the first axis. Each compiles at its first call."""

    def __init__(self, iteration: Iteration) -> None:
        def train(count: Tensor, state: RunState, numbers: Numbers) -> tuple[RunState, Tensor]:
            return backend.map_runs(lambda *run: iteration.repeated(count, *run))(state, numbers)

        self.train = backend.Program(backend.trace(train))
        self.noise, self.roll_out, self.learn = (
            backend.Program(backend.trace(backend.map_runs(part)))
            for part in (iteration.noise, iteration.roll_out, iteration.learn)
        )
        self.host_rollout = HostRollout(ActingStep(iteration.network), iteration.layout.bootstrap_truncated)
        self.replay = backend.Program(backend.trace(iteration.replay))  # for one run
        self.is_warm = False


def iteration_for(config: RunConfig, interface: Interface, device: str, shortcuts: frozenset[str]) -> Iteration:
    """Environments with equal spaces share a learner, and Gymnasium's share all the rest too."""
    train, spec, task = config.train, config.network(interface), compiled_task(config.env)
    sizes = (train.num_envs, train.rollout_length, train.num_epochs, *train.minibatches)
    learner = _learner(spec.model_dump_json(), classes_of(spec), Switches.of(train), sizes, device, shortcuts)
    layout = _Layout(*sizes, train.bootstrap_truncated, train.log_discounted_return)
    return _iteration(learner, task and type(task), json.dumps(config.env.args if task else {}), layout)


@lru_cache(SHAPES_KEPT)
def programs_for(iteration: Iteration, size: int) -> PackPrograms:
    """`size` only tells entries apart."""
    return PackPrograms(iteration)


@lru_cache(SHAPES_KEPT)
def _iteration(learner: Learner, task_type: Any, args_json: str, layout: _Layout) -> Iteration:
    world = task_type and TaskWorld(task_type(**json.loads(args_json)), learner.network.spec.interface)
    return Iteration(learner, world, layout)


@lru_cache(SHAPES_KEPT)
def _learner(
    spec_json: str,
    classes: Hashable,
    switches: Switches,
    sizes: tuple[int, ...],
    device: str,
    shortcuts: frozenset[str],
) -> Learner:
    """`classes` and `device` only tell entries apart, so that each holds one compiled program."""
    network = cpu.build_network(NetworkSpec.model_validate_json(spec_json), shortcuts)
    return Learner(network, switches, cpu.sequences_at_once(network, sizes[-1], shortcuts))
