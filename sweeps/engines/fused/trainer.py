"""The fused engine's trainer, which trains a pack of runs as one program. A run by itself is a pack of one.

The program always has `size` places, whatever they hold, and no number passes from one place to another. So a run
cannot tell who its packmates are, or how many. An empty place goes on computing, and nobody reads it.
"""

import math
import time
from collections.abc import Sequence
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from keras import tree

from archs import backend, cpu
from archs.network import Inputs, has_user_code
from archs.policy import Policy, saved_weights
from archs.references import code_root
from archs.weights import initial_weights
from sweeps import activity
from sweeps.engines.evaluation import evaluate, evaluate_pack
from sweeps.engines.flops import acting_cost, flops_per_step
from sweeps.engines.fused import checkpoints
from sweeps.engines.fused.episodes import EpisodeTally
from sweeps.engines.fused.iteration import METRICS, MOST_ITERATIONS, Numbers, RunState, iteration_for, programs_for
from sweeps.engines.fused.learner import Learned
from sweeps.engines.fused.moments import Moments
from sweeps.engines.fused.rollout import Position, Trajectory
from sweeps.engines.fused.task_evaluation import play_task
from sweeps.engines.protocol import Diverged, Evaluation, Progress, attempt
from sweeps.engines.replay import LIMITS, check_replay, moved_by_nudge
from sweeps.engines.returns import ReturnLog, ended_on_host
from sweeps.envs.make import describe_env
from sweeps.envs.task_vector import TaskVectorEnv
from sweeps.envs.vector import Setup, VectorEnv, make_vector_env
from sweeps.spec import RunSpec

CALL_SECONDS = 0.25  # nobody can watch, prune or save a run during a call
# A network's own variables are never read by a program. On a GPU, making each would compile a kernel and wait for it.
_BUILDS_ON = "/CPU:0"
_IS_FINITE, _REPLAY_ERROR = map(METRICS.index, ("is_finite", "replay_error"))


class FusedRun:
    """What the host holds of one run. Once it has joined a trainer, its state is in that trainer's."""

    def __init__(
        self,
        spec: RunSpec,
        checkpoint: bytes | None = None,
        device: str | None = None,
        shortcuts: frozenset[str] | None = None,
    ) -> None:
        """`shortcuts` is for measuring them one by one. By default the device and `spec.plain` decide."""
        self.spec, self.config, self.device = spec, spec.config, device or backend.default_device()
        if shortcuts is None:
            shortcuts = cpu.shortcuts_for(backend.is_gpu(self.device), spec.plain)
        self._shortcuts = shortcuts
        self._trainer: FusedTrainer | None = None
        self.iterations_done = checkpoints.iteration_of(checkpoint) if checkpoint else 0
        self.iterations, self._batch_steps = self.config.iterations, self.config.train.batch_steps
        self.seconds, self.log = 0.0, ReturnLog()
        activity.enter(activity.Stage.BUILDING_ENVIRONMENTS)
        envs = make_vector_env(self.config.env, self.config.train.num_envs, setup=Setup(spec.seed, habits=spec.habits))
        self.envs: VectorEnv | None = None if isinstance(envs, TaskVectorEnv) else envs
        try:
            interface = self.envs.interface if self.envs else describe_env(self.config.env).interface
            with backend.on_device(_BUILDS_ON), activity.compiling():
                self.iteration = iteration_for(self.config, interface, self.device, shortcuts)
                self.network, self.params = self.iteration.network, self.iteration.network.param_count
                learned = self._first_learned()
                memory = tuple(map(np.asarray, self.network.initial_state(self.config.train.num_envs)))
            tally = EpisodeTally.empty(self.config.train.num_envs)
            self._start = RunState(np.int32(0), learned, self._first_position(envs, memory), tally)
            if checkpoint:
                self._restore(checkpoint)
        except BaseException:
            self.close()
            raise

    @property
    def finished(self) -> bool:
        return self.iterations_done >= self.iterations

    @property
    def state(self) -> RunState:
        """As NumPy arrays."""
        return self._trainer.part_of(self._trainer.state, self) if self._trainer else self._start

    @property
    def trainer(self) -> "FusedTrainer":
        """The one that it has joined, or else a pack of one."""
        return self._trainer or FusedTrainer([self], 1)

    def join(self, trainer: "FusedTrainer") -> None:
        self._trainer = trainer
        self._start = None  # type: ignore[assignment]

    def train(self) -> Progress:
        return or_raise(self.trainer.train([self])[0][0])

    def evaluate(self) -> Evaluation:
        return or_raise(self.trainer.evaluate([self])[0])

    def checkpoint(self) -> bytes:
        state, recent = self.state, self.log.recent
        if self.iteration.rollout:
            recent = state.tally.recent[~np.isnan(state.tally.recent)].tolist()
        return checkpoints.save(checkpoints.SavedRun(state, self.seconds, recent))

    def policy(self) -> Policy:
        with backend.on_device(_BUILDS_ON), activity.compiling():
            return Policy(self.network.spec, self.state.learned.weights)

    def policy_files(self) -> dict[str, bytes]:
        return self.policy().files()

    def cost(self) -> dict[str, Any]:
        train = self.config.train
        _, minibatch = train.minibatches
        with backend.on_device(_BUILDS_ON), activity.compiling():
            cost = {"flops_per_step": flops_per_step(self.network.spec, train)}
        with backend.on_device(self.device), activity.compiling():
            cost |= {} if self.spec.repeat else acting_cost(self.policy())
        return cost | {"shortcuts": cpu.shortcuts_in(self.network, minibatch, self._shortcuts)}

    def close(self) -> None:
        if self.envs is not None:
            self.envs.close()
            self.envs = None

    def record(self, rows: list[list[Any]], seconds: float) -> list[Progress | Exception]:
        """From a row of `METRICS` for each iteration, in which None stands for NaN."""
        points: list[Progress | Exception] = []
        for is_finite, episodes, *others in rows:
            steps = (self.iterations_done + 1) * self._batch_steps
            if not is_finite:
                return [*points, Diverged(f"The loss stopped being finite at step {steps:,}. Try a lower lr.")]
            self.iterations_done += 1
            self.seconds += seconds
            point = Progress(steps, self.seconds, int(episodes or 0), *others)
            if self.envs is not None:
                point = self.log.counted(point, ended_on_host(self.envs.finished_episodes()))
            points.append(point)
        return points

    def _first_learned(self) -> Learned:
        config, moments_size = self.config, self.network.spec.moments_size
        if config.init_from is None:
            return Learned.start(initial_weights(self.network.spec, self.spec.seed), moments_size, config.train)
        learned = Learned.start(saved_weights(code_root() / config.init_from), moments_size, config.train)
        if not config.train.normalize_obs:
            return learned
        # The saved moments count as much as a whole run, or the first rollout's would replace them at a stroke.
        mean, deviation = np.split(learned.weights.frozen[: 2 * moments_size], 2)
        return learned._replace(observations=Moments(np.float32(config.steps), mean, np.square(deviation)))

    def _first_position(self, envs: VectorEnv, memory: tuple[np.ndarray, ...]) -> Position:
        copies = self.config.train.num_envs
        observation = envs.reset(int(np.random.default_rng([self.spec.seed, self.iterations_done]).integers(2**60)))
        no_action = np.zeros((copies, self.network.spec.interface.action_width), np.float32)
        inputs = Inputs(tuple(observation), no_action, np.zeros(copies, np.float32), np.ones(copies, bool))
        world = envs.compiled_state() if isinstance(envs, TaskVectorEnv) else ()
        return Position(inputs, memory, world)

    def _restore(self, checkpoint: bytes) -> None:
        first = self._start
        state, self.seconds, recent = checkpoints.load(checkpoint, first)
        if self.envs is not None:  # a Gymnasium environment cannot be saved, so its episodes start again
            self.log = ReturnLog(recent)
            state.tally.discounted[1:] = state.learned.running_return[:] = 0
            state = state._replace(position=first.position._replace(memory=state.position.memory))
        self._start = state


class FusedTrainer:
    """Keeps its runs' states stacked on the device. The host only reads metrics, and steps Gymnasium environments."""

    def __init__(self, runs: Sequence[FusedRun], size: int) -> None:
        self.size, self.device, self._on_task = size, runs[0].device, runs[0].iteration.rollout is not None
        self.programs = programs_for(runs[0].iteration, size)
        if has_user_code(runs[0].network.spec):  # seeding it made TensorFlow drop what it had prepared
            self.programs.is_warm = False
        self._places = WeakKeyDictionary({run: place for place, run in enumerate(runs)})  # each run holds us
        self._seconds_each = math.inf  # of the latest iterations
        with backend.on_device(self.device):
            each = self._filled([(run.state, Numbers.of(run.config, run.spec.seed)) for run in runs])
            self.state, self.numbers = tree.map_structure(lambda *parts: backend.as_tensor(np.stack(parts)), *each)
            self._counts = [backend.as_tensor(np.int32(count)) for count in range(MOST_ITERATIONS + 1)]
        for run in runs:
            run.join(self)

    def train(self, runs: Sequence[FusedRun], seconds: float = 0) -> list[list[Progress | Exception]]:
        """The clock decides how many iterations one call makes, but nothing of what they compute."""
        activity.enter(activity.Stage.TRAINING)
        left = min(run.iterations - run.iterations_done for run in runs)
        affordable = int(min(seconds, CALL_SECONDS) / self._seconds_each) if self._on_task else 1
        count, places = max(min(affordable, left, MOST_ITERATIONS), 1), [self._places[run] for run in runs]
        with backend.on_device(self.device):
            self._warm_up()
            before, started = self.state, time.perf_counter()
            self.state, table, trajectory, failures = self._advance(runs, count)
            self._seconds_each = (time.perf_counter() - started) / count
            # An empty place computes, but steps no environment. So `seconds` is the same however full a pack is.
            stepping = 0 if self._on_task else self.programs.host_rollout.env_seconds
            seconds_each = (self._seconds_each - stepping) / self.size + stepping / len(runs)
            is_suspect = table[places, :, _REPLAY_ERROR] > LIMITS[runs[0].config.train.precision]
            if is_suspect.any():  # the check needs the state from just before the first such iteration
                sound = int(is_suspect.any(axis=0).argmax())  # iterations before it
                self._seconds_each = math.inf  # so the next call makes only one
                if count > 1:
                    self.state = before
                    self.state, table, _, _ = self._advance(runs, max(sound, 1))
                if not sound:
                    failures = self._mismatches(runs, before, table[:, 0], trajectory) | failures
        rows = np.where(np.isfinite(table), table.astype(object), np.array(None)).tolist()
        return [
            [failures[place]] if place in failures else run.record(rows[place], seconds_each)
            for run, place in zip(runs, places, strict=True)
        ]

    def evaluate(self, runs: Sequence[FusedRun]) -> list[Evaluation | Exception]:
        activity.enter(activity.Stage.EVALUATING)
        with backend.on_device(self.device):
            if not self._on_task:
                return [attempt(_evaluate_on_host, run) for run in runs]
            policies, specs = self._filled([run.policy() for run in runs]), self._filled([run.spec for run in runs])
            try:
                return [*evaluate_pack(play_task, policies, specs)[: len(runs)]]
            except Diverged as error:  # halving finds the run whose actions are not finite
                half = len(runs) // 2
                return self.evaluate(runs[:half]) + self.evaluate(runs[half:]) if half else [error]

    def roll_out(self, runs: Sequence[FusedRun]) -> tuple[Position, Trajectory, dict[int, Exception]]:
        """The next rollout, and by place what an environment raised. It moves only these runs' environments."""
        state = self.state
        if self._on_task:
            position, trajectory = self.programs.roll_out(state, self.numbers)
            return position, trajectory, {}
        envs = {self._places[run]: run.envs for run in runs if run.envs}
        noise = self.programs.noise(state.iteration, self.numbers.seed)
        return self.programs.host_rollout.run(state.learned.weights, state.position, noise, envs)

    def part_of(self, stacked: Any, run: FusedRun) -> Any:
        return tree.map_structure(lambda x: np.array(np.asarray(x)[self._places[run]]), stacked)

    def _advance(self, runs: Sequence[FusedRun], count: int) -> tuple[RunState, np.ndarray, Any, dict[int, Exception]]:
        """The next state, the metrics as `[size, count, METRICS]`, and a host's trajectory and failures."""
        if self._on_task:
            state, table = self.programs.train(self._counts[count], self.state, self.numbers)
            return state, backend.fetch(table)[:, :count], None, {}
        position, trajectory, failures = self.roll_out(runs)
        state, metrics = self.programs.learn(self.state, self.numbers, position, trajectory)
        return state, backend.fetch(metrics)[:, None], trajectory, failures

    def _warm_up(self) -> None:
        """Compile, if this shape is new, without moving any run."""
        if not self.programs.is_warm:
            with activity.compiling():
                self._advance([], 1)
            self.programs.is_warm = True

    def _mismatches(
        self, runs: Sequence[FusedRun], before: RunState, metrics: np.ndarray, trajectory: Trajectory | None
    ) -> dict[int, Exception]:
        """By place, for the iteration that began at `before`. A run that diverged in it is left to that."""

        def rounding(run: FusedRun, nudge: float) -> float:
            with activity.compiling():
                played = trajectory or self.programs.roll_out(before, self.numbers)[1]
                state, numbers, own = self.part_of((before, self.numbers, played), run)

                def log_probs(trainable: np.ndarray) -> np.ndarray:
                    learned = state.learned._replace(weights=state.learned.weights._replace(trainable=trainable))
                    return self.programs.replay(state._replace(learned=learned), numbers, own)

                return moved_by_nudge(log_probs, state.learned.weights.trainable, nudge)

        errors = np.where(metrics[:, _IS_FINITE], metrics[:, _REPLAY_ERROR], 0)
        checks = ((self._places[run], run.config.train.precision, partial(rounding, run)) for run in runs)
        return {place: found for place, *how in checks if (found := attempt(check_replay, errors[place], *how))}

    def _filled(self, each: list[Any]) -> list[Any]:
        """Copies of the first fill the places that are left."""
        return each + each[:1] * (self.size - len(each))


def _evaluate_on_host(run: FusedRun) -> Evaluation:
    run.close()  # evaluation makes its own environments, and their workers need these CPUs
    return evaluate(run.policy(), run.spec)


def or_raise(result: Any) -> Any:
    if isinstance(result, Exception):
        raise result
    return result


start, pack = FusedRun, FusedTrainer
