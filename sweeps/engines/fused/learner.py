"""Learning: every PPO update on one rollout, as one compiled program."""

from collections.abc import Callable
from math import prod
from typing import Any, NamedTuple

import numpy as np
from keras import ops

from archs import backend
from archs.backend import Tensor, scan
from archs.core import State
from archs.network import Inputs, Network, standardized_parts
from archs.weights import Weights, using
from sweeps.engines.fused import losses
from sweeps.engines.fused.moments import Moments
from sweeps.engines.fused.rollout import Trajectory
from sweeps.engines.fused.sequences import Sequences
from sweeps.engines.protocol import Diagnostics
from sweeps.spec import SCALAR_KEYS, TrainConfig

BETA_1, BETA_2 = 0.9, 0.999
REWARD_CLIP = 10.0

Scalars = dict[str, Tensor]


class Optimizer(NamedTuple):
    """Adam's state."""

    updates: Tensor
    mean: Tensor
    square: Tensor


class Learned(NamedTuple):
    weights: Weights
    optimizer: Optimizer
    observations: Moments
    returns: Moments
    running_return: Tensor  # [B], discounted, for `normalize_reward`
    kl_coeff: Tensor

    @classmethod
    def start(cls, weights: Weights, moments_size: int, train: TrainConfig) -> "Learned":
        weights = Weights(*map(np.float32, weights))
        optimizer = Optimizer(np.float32(0), *[np.zeros_like(weights.trainable)] * 2)
        moments = Moments.empty((moments_size,)), Moments.empty(())
        return cls(weights, optimizer, *moments, np.zeros(train.num_envs, np.float32), np.float32(train.kl_coeff))


class Samples(NamedTuple):
    """Time first: a whole rollout, or a minibatch of its sequences."""

    inputs: Inputs
    action: Tensor
    log_prob: Tensor
    value: Tensor
    advantage: Tensor
    target: Tensor
    logits: Tensor  # of no width without a KL penalty


class Measures(NamedTuple):
    """Means over some sequences, taken on the way to their gradient."""

    loss: Tensor
    kl: Tensor  # exact, for the penalty
    entropy: Tensor
    value_loss: Tensor
    approx_kl: Tensor
    clip_fraction: Tensor


class Gradient(NamedTuple):
    of_weights: Tensor
    measures: Tensor  # stacked, so that a loop carries one array
    replay_error: Tensor  # the largest gap between a log-probability now and when acting


class Switches(NamedTuple):
    """The settings that change the learner's program, and not only its numbers."""

    normalize_advantages: str
    normalize_reward: bool
    penalizes_kl: bool

    @classmethod
    def of(cls, train: TrainConfig) -> "Switches":
        return cls(train.normalize_advantages, train.normalize_reward, train.kl_coeff > 0)


class Learner:
    def __init__(self, network: Network, switches: Switches, microbatch_size: int) -> None:
        """A minibatch's gradient is taken over `microbatch_size` of its sequences at a time."""
        self.network, self.switches, self.microbatch_size = network, switches, microbatch_size
        self.update, self.replay = backend.jit(self._update), backend.jit(self._replay)

    def _update(
        self, learned: Learned, trajectory: Trajectory, scalar_values: Tensor, order: Tensor
    ) -> tuple[Learned, Tensor, Tensor]:
        """Update on the sequences in each row of `order`.

        Also returns whether all stayed finite, and the stacked `Diagnostics`.
        """
        scalars = _named(scalar_values)
        reward = trajectory.reward * scalars["reward_scale"]
        if self.switches.normalize_reward:
            learned, reward = _normalized_rewards(learned, reward, trajectory.ended, scalars["gamma"])
        batch = self.prepare(trajectory, reward, scalars)
        sequences, memories = Sequences(batch, self.network.spec.max_seq_len), _by_sequence(trajectory.memories)

        def step(index: Tensor, carry: tuple[Any, ...]) -> tuple[Any, ...]:
            trainable, optimizer, measures, norms, replay_error = carry
            chosen, scalars = order[index], _named(scalar_values)  # in here, each joins the kernel that reads it
            now = learned._replace(weights=learned.weights._replace(trainable=trainable))
            gradient = self._minibatch_gradient(now, sequences, memories, chosen, scalars)
            clipped, norm = clip_by_norm(gradient.of_weights, scalars["grad_clip"])
            trainable, optimizer = adam(trainable, clipped, optimizer, scalars)
            replay_error = ops.where(index == 0, gradient.replay_error, replay_error)
            return trainable, optimizer, measures + gradient.measures, norms + norm, replay_error

        updates, zero = order.shape[0], ops.zeros(())
        start = (learned.weights.trainable, learned.optimizer, _no_measures(), zero, zero)
        trainable, optimizer, measures, norms, replay_error = backend.loop(step, start, updates)
        mean = Measures(*ops.unstack(measures / updates))
        learned = learned._replace(weights=learned.weights._replace(trainable=trainable), optimizer=optimizer)
        if self.switches.penalizes_kl:
            factor = losses.kl_adaptation(mean.kl, scalars["kl_target"])
            learned = learned._replace(kl_coeff=learned.kl_coeff * factor)
        if parts := standardized_parts(self.network.spec):
            learned = _with_observations(learned, [trajectory.inputs.observation[index] for index in parts])
        explained = losses.explained_variance(batch.value, batch.target)
        diagnostics = Diagnostics(
            replay_error, mean.entropy, mean.value_loss, explained, mean.approx_kl, mean.clip_fraction, norms / updates
        )
        return learned, ops.isfinite(mean.loss + ops.sum(trainable)), ops.stack(list(diagnostics))

    def _replay(self, weights: Weights, trajectory: Trajectory, chosen: Tensor) -> Tensor:
        """The log-probabilities that training gives the actions of these sequences."""
        inputs, action = Sequences((trajectory.inputs, trajectory.action), self.network.spec.max_seq_len).take(chosen)
        memory = tuple(ops.take(x, chosen, axis=0) for x in _by_sequence(trajectory.memories))
        with using(self.network, weights):
            (logits, _), _ = self.network.unroll(inputs, self.network.refresh(memory))
        return self.network.distribution.log_prob(logits, action)

    def _minibatch_gradient(
        self, learned: Learned, sequences: Sequences, memories: State, chosen: Tensor, scalars: Scalars
    ) -> Gradient:
        among = sequences.take(chosen).advantage if self.switches.normalize_advantages == "minibatch" else None

        def gradient_on(microbatch: Tensor) -> Gradient:
            batch, memory = sequences.take(microbatch), tuple(ops.take(x, microbatch, axis=0) for x in memories)
            if among is not None:
                batch = batch._replace(advantage=losses.standardized(batch.advantage, among))

            def penalized_loss(trainable: Tensor) -> tuple[Tensor, tuple[Tensor, ...]]:
                weights = learned.weights._replace(trainable=trainable)
                measures, replay_error = self.loss(weights, batch, memory, scalars)
                loss = measures.loss + learned.kl_coeff * measures.kl
                return loss, (ops.stack(list(measures._replace(loss=loss))), replay_error)

            of_weights, seen = backend.gradient(penalized_loss, learned.weights.trainable)
            return Gradient(of_weights, *seen)

        return mean_gradient(gradient_on, ops.reshape(chosen, (-1, self.microbatch_size)), learned.weights.trainable)

    def prepare(self, trajectory: Trajectory, reward: Tensor, scalars: Scalars) -> Samples:
        value, ended = trajectory.value, trajectory.ended
        following = ops.concatenate([value[1:], trajectory.last_value[None]], 0)
        v_next = ops.where(ended, trajectory.value_at_limit, following)
        advantage = losses.advantages(reward, value, v_next, ended, scalars["gamma"], scalars["lambda_"])
        target = advantage + value
        if self.switches.normalize_advantages == "batch":
            advantage = losses.standardized(advantage)
        log_prob = self.network.distribution.log_prob(trajectory.logits, trajectory.action)
        logits = trajectory.logits if self.switches.penalizes_kl else trajectory.logits[..., :0]
        return Samples(trajectory.inputs, trajectory.action, log_prob, value, advantage, target, logits)

    def loss(self, weights: Weights, batch: Samples, memory: Any, scalars: Scalars) -> tuple[Measures, Tensor]:
        """PPO's loss before any KL penalty, and the largest gap between a log-probability now and when acting."""
        with using(self.network, weights):
            (logits, value), _ = self.network.unroll(batch.inputs, self.network.refresh(memory))
        distribution, clip = self.network.distribution, scalars["clip_param"]
        log_prob, entropy = distribution.log_prob(logits, batch.action), ops.mean(distribution.entropy(logits))
        limits = (scalars["vf_clip_param"], scalars["vf_change_clip"])
        value_loss = losses.value_loss(value, batch.value, batch.target, *limits)
        loss = (
            losses.policy_loss(log_prob, batch.log_prob, batch.advantage, clip)
            + scalars["vf_loss_coeff"] * value_loss
            - scalars["entropy_coeff"] * entropy
        )
        penalizes_kl, log_ratio = self.switches.penalizes_kl, log_prob - batch.log_prob
        kl = ops.mean(distribution.divergence(batch.logits, logits)) if penalizes_kl else ops.zeros(())
        moved = losses.approx_kl(log_ratio), losses.clip_fraction(log_ratio, clip)
        return Measures(loss, kl, entropy, value_loss, *moved), ops.max(ops.abs(log_ratio))


def mean_gradient(gradient_on: Callable[[Tensor], Gradient], microbatches: Tensor, weights: Tensor) -> Gradient:
    """Each row of `microbatches` names the sequences of one."""
    count = microbatches.shape[0]
    if count == 1:
        return gradient_on(microbatches[0])

    def add(index: Tensor, total: Gradient) -> Gradient:
        own = gradient_on(microbatches[index])
        of_weights, measures = total.of_weights + own.of_weights / count, total.measures + own.measures / count
        return Gradient(of_weights, measures, ops.maximum(total.replay_error, own.replay_error))

    return backend.loop(add, Gradient(ops.zeros_like(weights), _no_measures(), ops.zeros(())), count)


def clip_by_norm(gradient: Tensor, most: Tensor) -> tuple[Tensor, Tensor]:
    """Also returns the norm that it had."""
    norm = ops.sqrt(ops.sum(ops.square(gradient)))
    return gradient * ops.minimum(1.0, most / (norm + 1e-12)), norm


def adam(weights: Tensor, gradient: Tensor, state: Optimizer, scalars: Scalars) -> tuple[Tensor, Optimizer]:
    """One step of AdamW (Loshchilov and Hutter, 2019)."""
    updates = state.updates + 1
    mean = BETA_1 * state.mean + (1 - BETA_1) * gradient
    square = BETA_2 * state.square + (1 - BETA_2) * ops.square(gradient)
    for_mean, for_square = (1 / (1 - beta**updates) for beta in (BETA_1, BETA_2))  # saves two divisions a weight
    direction = for_mean * mean / (ops.sqrt(for_square * square) + scalars["adam_epsilon"])
    return weights - scalars["lr"] * (direction + scalars["weight_decay"] * weights), Optimizer(updates, mean, square)


def _by_sequence(memories: State) -> State:
    return tuple(ops.reshape(x, (-1, *x.shape[2:])) for x in memories)


def _no_measures() -> Tensor:
    return ops.zeros((len(Measures._fields),))


def _named(scalar_values: Tensor) -> Scalars:
    return dict(zip(SCALAR_KEYS, ops.unstack(scalar_values), strict=True))


def _normalized_rewards(learned: Learned, reward: Tensor, ended: Tensor, gamma: Tensor) -> tuple[Learned, Tensor]:
    def step(running: Tensor, inputs: tuple[Tensor, Tensor]) -> tuple[Tensor, tuple[Tensor]]:
        running = gamma * running + inputs[0]
        return ops.where(inputs[1], 0.0, running), (running,)

    running, (discounted,) = scan(step, learned.running_return, (reward, ended))
    returns = learned.returns.including(discounted)
    scaled = ops.clip(reward / returns.deviation, -REWARD_CLIP, REWARD_CLIP)
    return learned._replace(returns=returns, running_return=running), scaled


def _with_observations(learned: Learned, parts: list[Tensor]) -> Learned:
    """The moments change only here, after the updates, so that training sees what acting saw."""
    vectors = ops.concatenate([ops.reshape(x, (*x.shape[:2], prod(x.shape[2:]))) for x in parts], axis=-1)
    moments = learned.observations.including(vectors)
    frozen = ops.concatenate([moments.mean, moments.deviation, learned.weights.frozen[2 * vectors.shape[-1] :]], 0)
    return learned._replace(weights=learned.weights._replace(frozen=frozen), observations=moments)
