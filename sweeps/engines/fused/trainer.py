"""One run on the fused engine."""

import time
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from keras import ops, tree

from archs import backend, cpu
from archs.network import Inputs
from archs.policy import Policy, saved_weights
from archs.references import code_root
from archs.weights import Weights, initial_weights
from sweeps import activity
from sweeps.engines.evaluation import evaluate
from sweeps.engines.flops import flops_per_step
from sweeps.engines.fused import checkpoints
from sweeps.engines.fused.learner import Learned, Schedules
from sweeps.engines.fused.moments import Moments
from sweeps.engines.fused.programs import programs_for
from sweeps.engines.fused.rollout import Position, Trajectory
from sweeps.engines.fused.task_rollout import TaskRollout
from sweeps.engines.protocol import Diagnostics, Diverged, Evaluation, Progress
from sweeps.engines.replay import check_replay, moved_by_nudge
from sweeps.engines.returns import DiscountedReturns, Ended, ReturnLog, Unfinished, ended_episodes, ended_on_host
from sweeps.envs.make import describe_env
from sweeps.envs.tasks import compiled_task
from sweeps.envs.vector import Setup, VectorEnv, make_vector_env
from sweeps.spec import RunSpec

_RESET, _ROLLOUT, _SHUFFLE = range(3)


class Draws(NamedTuple):
    """What one iteration takes from the host."""

    uniform: np.ndarray  # [T, B, noise_size], for the actions and a task
    scalars: np.ndarray
    order: np.ndarray  # the sequences of each minibatch


class FusedTrainer:
    """All randomness comes from the seed and the iteration's number, so a resumed run continues exactly."""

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
            shortcuts = cpu.shortcuts_for(cpu.Runtime(backend.NAME, backend.is_gpu(self.device)), spec.plain)
        train = self.config.train
        self._shortcuts, copies = shortcuts, train.num_envs
        self.iteration, self.seconds = 0, 0.0
        self.log, self.unfinished = ReturnLog(), Unfinished(np.zeros(copies), np.zeros(copies))
        self.discounted = DiscountedReturns(copies, train.gamma) if train.log_discounted_return else None
        env = self.config.env
        activity.enter(activity.Stage.BUILDING_ENVIRONMENTS)
        self.envs = (
            None if compiled_task(env) else make_vector_env(env, copies, setup=Setup(spec.seed, habits=spec.habits))
        )
        try:
            interface = self.envs.interface if self.envs else describe_env(env).interface
            with backend.on_device(self.device), activity.compiling():
                self.programs = programs_for(self.config, interface, self.device, shortcuts)
                self.network = self.programs.learner.network
                self.learned = self._first_learned()
            with backend.on_device(self.device):
                saved = checkpoints.load(checkpoint) if checkpoint else None
                self.iteration = int(saved["iteration"]) if saved else 0
                self.position = self._first_position()
                if saved:
                    self._restore(saved)
        except BaseException:
            self.close()
            raise
        self.params = self.network.param_count

    @property
    def finished(self) -> bool:
        return self.iteration >= self.config.iterations

    def train(self) -> Progress:
        activity.enter(activity.Stage.TRAINING)
        self.warm_up()
        started = time.perf_counter()
        trajectory = self.collect()
        activity.moved()
        acted_with = self.learned.weights
        diagnostics = self.learn(trajectory)
        self.check_replay(diagnostics.replay_error, acted_with, trajectory)
        ended = self._ended_episodes(trajectory)
        return self.count_iteration(time.perf_counter() - started, ended, diagnostics, trajectory)

    def warm_up(self) -> None:
        """Compile, if this shape is new, without moving the run."""
        if not self.programs.warm:
            with backend.on_device(self.device), activity.compiling():
                backend.wait_for(self._update(self.trial_rollout()))
            self.programs.warm = True

    def draw(self, iteration: int) -> Draws:
        return Draws(self._uniform(iteration), self._scalars(iteration), self._order(iteration))

    def draw_into(self, stacked: Draws, place: int, iteration: int) -> None:
        """The same, straight into this run's place in a pack's arrays."""
        self._uniform(iteration, out=stacked.uniform[place])
        stacked.scalars[place], stacked.order[place] = self._scalars(iteration), self._order(iteration)

    def collect(self) -> Trajectory:
        with backend.on_device(self.device):
            self.position, trajectory = self._roll_out(self.envs)
        return trajectory

    def trial_rollout(self) -> Trajectory:
        """One that moves neither the run nor its environments."""
        return self._roll_out(None)[1]

    def learn(self, trajectory: Trajectory) -> Diagnostics:
        """Reading the result waits for the device."""
        with backend.on_device(self.device):
            self.learned, finite, diagnostics = self._update(trajectory)
        if not finite:
            raise self.divergence()
        return Diagnostics(*np.asarray(diagnostics).tolist())

    def divergence(self) -> Diverged:
        steps = (self.iteration + 1) * self.config.train.batch_steps
        return Diverged(f"The loss stopped being finite at step {steps:,}. Try a lower lr.")

    def check_replay(self, error: float, weights: Weights, trajectory: Trajectory, place: Any = ...) -> None:
        """Raises ReplayMismatch. `place` is this run's in a pack's weights and trajectory."""
        check_replay(error, self.config.train.precision, partial(self.rounding, weights, trajectory, place))

    def rounding(self, weights: Weights, trajectory: Trajectory, place: Any, nudge: float) -> float:
        """How far a nudge of the weights moves a log-probability of this iteration's first minibatch."""
        (trainable, frozen), own = tree.map_structure(lambda x: np.asarray(x)[place], (weights, trajectory))
        chosen, replay = self._order(self.iteration)[0], self.programs.learner.replay
        with backend.on_device(self.device), activity.compiling():
            return moved_by_nudge(lambda nudged: replay(Weights(nudged, frozen), own, chosen), trainable, nudge)

    def count_iteration(
        self, seconds: float, ended: Ended, diagnostics: Diagnostics, trajectory: Trajectory, place: Any = ...
    ) -> Progress:
        """`place` is this run's in a pack's trajectory."""
        self.iteration += 1
        self.seconds += seconds
        progress = self.log.progress(self.iteration * self.config.train.batch_steps, self.seconds, ended, diagnostics)
        if self.discounted is None:
            return progress
        reward, ends = (np.asarray(x)[place] for x in (trajectory.reward, trajectory.ended))
        return replace(progress, discounted_return=self.discounted.follow(reward, ends))

    def episodes_on_host(self) -> Ended:
        """The Gymnasium environment's episodes that have ended since the last call."""
        assert self.envs is not None
        return ended_on_host(self.envs.finished_episodes())

    def checkpoint(self) -> bytes:
        counters = {"iteration": self.iteration, "seconds": self.seconds, "recent": self.log.recent}
        unfinished = {"open_returns": self.unfinished.returns, "open_lengths": self.unfinished.lengths}
        discounted = {"discounted": self.discounted.state} if self.discounted else {}
        return checkpoints.save((self.learned, self.position), **unfinished, **discounted, **counters)

    def evaluate(self) -> Evaluation:
        activity.enter(activity.Stage.EVALUATING)
        self.close()  # evaluation makes its own environments, and their workers need these CPUs
        with backend.on_device(self.device):
            return evaluate(self.policy(), self.spec)

    def policy(self) -> Policy:
        with activity.compiling():
            return Policy(self.network.spec, self.learned.weights)

    def policy_files(self) -> dict[str, bytes]:
        return self.policy().files()

    def cost(self) -> dict[str, Any]:
        train = self.config.train
        _, minibatch = train.minibatches
        with backend.on_device(self.device), activity.compiling():
            flops = flops_per_step(self.network.spec, train)
        return {"flops_per_step": flops, "shortcuts": cpu.shortcuts_in(self.network, minibatch, self._shortcuts)}

    def close(self) -> None:
        if self.envs is not None:
            self.envs.close()
            self.envs = None

    def _random(self, iteration: int, purpose: int) -> np.random.Generator:
        return np.random.default_rng(np.array([self.spec.seed, iteration, purpose], np.uint32))

    def _uniform(self, iteration: int, out: np.ndarray | None = None) -> np.ndarray:
        shape = (self.config.train.rollout_length, self.config.train.num_envs, self.programs.rollout.noise_size)
        return self._random(iteration, _ROLLOUT).random(shape, np.float32, out)

    def _scalars(self, iteration: int) -> np.ndarray:
        return self._schedules.at(iteration * self.config.train.batch_steps)

    @cached_property
    def _schedules(self) -> Schedules:
        return Schedules(self.config.train, self.config.steps)

    def _order(self, iteration: int) -> np.ndarray:
        shuffled = self._random(iteration, _SHUFFLE).permuted(self._sequences, axis=1)
        count, size = self.config.train.minibatches
        return shuffled[:, : count * size].reshape(-1, size)

    @cached_property
    def _sequences(self) -> np.ndarray:
        """Their numbers, once for each epoch."""
        train = self.config.train
        return np.tile(np.arange(train.sequences, dtype=np.int32), (train.num_epochs, 1))

    def _roll_out(self, envs: VectorEnv | None) -> tuple[Position, Trajectory]:
        rollout, uniform = self.programs.rollout, self._uniform(self.iteration)
        if isinstance(rollout, TaskRollout):
            return rollout.run(self.learned.weights, self.position, uniform)
        return rollout.run(self.learned.weights, self.position, uniform, envs)

    def _update(self, trajectory: Trajectory) -> Any:
        scalars, order = self._scalars(self.iteration), self._order(self.iteration)
        return self.programs.learner.run(self.learned, trajectory, scalars, order)

    def _first_learned(self) -> Learned:
        config, moments_size = self.config, self.network.spec.moments_size
        if config.init_from is None:
            return Learned.start(initial_weights(self.network.spec, self.spec.seed), moments_size, config.train)
        weights = saved_weights(code_root() / config.init_from)
        learned = Learned.start(weights, moments_size, config.train)
        if not config.train.normalize_obs:
            return learned
        # The saved moments count as much as a whole run, or the first rollout's would replace them at a stroke.
        mean, deviation = ops.split(learned.weights.frozen[: 2 * moments_size], 2)
        return learned._replace(observations=Moments(ops.array(config.steps, "float32"), mean, ops.square(deviation)))

    def _first_position(self) -> Position:
        copies, rollout, random = (
            self.config.train.num_envs,
            self.programs.rollout,
            self._random(self.iteration, _RESET),
        )
        if isinstance(rollout, TaskRollout):
            uniform = random.random((copies, rollout.world.noise_size), np.float32)
            state, observation = rollout.world.reset(backend.as_tensor(uniform))
        else:
            assert self.envs is not None
            state, observation = (), tuple(map(backend.as_tensor, self.envs.reset(int(random.integers(2**60)))))
        no_action = ops.zeros((copies, self.network.spec.interface.action_width))
        inputs = Inputs(observation, no_action, ops.zeros((copies,)), ops.ones((copies,), "bool"))
        return Position(inputs, self.network.initial_state(copies), state)

    def _restore(self, saved: dict[str, np.ndarray]) -> None:
        self.learned, position = checkpoints.tensors_of(saved, (self.learned, self.position))
        self.seconds, self.log = float(saved["seconds"]), ReturnLog(saved["recent"])
        if self.discounted:
            self.discounted.restore(saved["discounted"], starts_again=self.envs is not None)
        if self.envs is not None:
            # A Gymnasium environment cannot be saved, so its episodes start again.
            self.position = self.position._replace(memory=position.memory)
            self.learned = self.learned._replace(running_return=ops.zeros_like(self.learned.running_return))
        else:
            lengths = saved.get("open_lengths", np.nan * saved["open_returns"])  # the first release saved none
            self.position, self.unfinished = position, Unfinished(saved["open_returns"], lengths)

    def _ended_episodes(self, trajectory: Trajectory) -> Ended:
        if self.envs is not None:
            return self.episodes_on_host()
        reward, ends, *before = (np.asarray(x)[None] for x in (trajectory.reward, trajectory.ended, *self.unfinished))
        (ended,), after = ended_episodes(reward, ends, Unfinished(*before))
        self.unfinished = after.of_run(0)
        return ended


start = FusedTrainer
