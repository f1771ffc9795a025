"""Learning: every PPO update on one rollout, as one compiled program."""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from archs.graph import GraphFunction
from archs.network import Inputs, Network
from archs.timeloop import Tensor, scan_in_place
from archs.weights import Weights, using
from sweeps.engines.fused import losses
from sweeps.engines.fused.compiler import quickest_emitter
from sweeps.engines.fused.moments import Moments
from sweeps.engines.fused.pieces import Slope, in_pieces, piece_size
from sweeps.engines.fused.rollout import Trajectory
from sweeps.engines.fused.sequences import Sequences
from sweeps.spec import SCALAR_KEYS, TrainConfig, value_at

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
    def start(cls, weights: Weights, vector_size: int, train: TrainConfig) -> "Learned":
        zeros = tf.zeros(weights.trainable.shape)
        optimizer = Optimizer(tf.zeros(()), zeros, zeros)
        weights = Weights(*map(tf.constant, weights))
        moments = Moments.empty((vector_size,)), Moments.empty(())
        return cls(weights, optimizer, *moments, tf.zeros(train.num_envs), tf.constant(train.kl_coeff, tf.float32))


class Batch(NamedTuple):
    """Time first: a whole rollout, or a minibatch of its sequences."""

    inputs: Inputs
    action: Tensor
    log_prob: Tensor
    value: Tensor
    advantage: Tensor
    target: Tensor
    logits: Tensor  # of no width without a KL penalty


class Switches(NamedTuple):
    """The settings that change the learner's program, and not only its numbers."""

    normalize_advantages: str
    normalize_reward: bool
    penalizes_kl: bool

    @classmethod
    def of(cls, train: TrainConfig) -> "Switches":
        return cls(train.normalize_advantages, train.normalize_reward, train.kl_coeff > 0)


def scalars_at(train: TrainConfig, steps_done: int, run_steps: int) -> np.ndarray:
    """The values of `SCALAR_KEYS`. A limit that is not set is infinite."""
    settings = (getattr(train, key) for key in SCALAR_KEYS)
    return np.array([np.inf if s is None else value_at(s, steps_done, run_steps) for s in settings], np.float32)


class Learner:
    def __init__(self, network: Network, switches: Switches) -> None:
        self.network, self.switches = network, switches
        self.run = GraphFunction(self._run, compiled=True, first_call=quickest_emitter)

    def _run(
        self, learned: Learned, trajectory: Trajectory, scalar_values: Tensor, order: Tensor, updates: Tensor
    ) -> tuple[Learned, Tensor, Tensor]:
        """Update on the sequences in each of the first `updates` rows of `order`; 0 only compiles.

        Also returns whether all stayed finite, and the replay error of the first minibatch.
        """
        scalars = _named(scalar_values)
        reward = trajectory.reward * scalars["reward_scale"]
        if self.switches.normalize_reward:
            learned, reward = _normalized_rewards(learned, reward, trajectory.ended, scalars["gamma"])
        sequences = Sequences(self.prepare(trajectory, reward, scalars), self.network.spec.max_seq_len)
        memories = tuple(tf.reshape(x, (-1, *x.shape[2:])) for x in trajectory.memories)
        size = piece_size(self.network, order.shape[1])

        def update(index: Tensor, trainable: Tensor, optimizer: Optimizer, totals: tuple[Tensor, ...]) -> Any:
            chosen, scalars = order[index], _named(scalar_values)  # in here, each joins the kernel that reads it
            among = sequences.take(chosen).advantage if self.switches.normalize_advantages == "minibatch" else None

            def gradient_on(piece: Tensor) -> Slope:
                batch, memory = sequences.take(piece), tuple(tf.gather(x, piece) for x in memories)
                if among is not None:
                    batch = batch._replace(advantage=losses.standardized(batch.advantage, among))
                with tf.GradientTape() as tape:
                    tape.watch(trainable)
                    loss, gap, kl = self.loss(Weights(trainable, learned.weights.frozen), batch, memory, scalars)
                    loss += learned.kl_coeff * kl
                return Slope(tape.gradient(loss, trainable), loss, kl, gap)

            gradient, loss, kl, gap = in_pieces(gradient_on, tf.reshape(chosen, (-1, size)), trainable.shape)
            trainable, optimizer = adam(trainable, gradient, optimizer, scalars)
            return (
                index + 1,
                trainable,
                optimizer,
                (totals[0] + loss, totals[1] + kl, tf.where(index == 0, gap, totals[2])),
            )

        start = (0, learned.weights.trainable, learned.optimizer, (0.0, 0.0, 0.0))
        _, trainable, optimizer, (total, kl, error) = tf.while_loop(lambda index, *_: index < updates, update, start)
        learned = learned._replace(weights=learned.weights._replace(trainable=trainable), optimizer=optimizer)
        if self.switches.penalizes_kl:
            factor = losses.kl_adaptation(kl / order.shape[0], scalars["kl_target"])
            learned = learned._replace(kl_coeff=learned.kl_coeff * factor)
        if self.network.spec.normalize_obs:
            learned = _with_observations(learned, trajectory.inputs.observation[0])
        return learned, tf.math.is_finite(total + tf.reduce_sum(trainable)), error

    def prepare(self, trajectory: Trajectory, reward: Tensor, scalars: Scalars) -> Batch:
        value, ended = trajectory.value, trajectory.ended
        following = tf.concat([value[1:], trajectory.last_value[None]], 0)
        v_next = tf.where(ended, trajectory.value_at_limit, following)
        advantage = losses.advantages(reward, value, v_next, ended, scalars["gamma"], scalars["lambda_"])
        target = advantage + value
        if self.switches.normalize_advantages == "batch":
            advantage = losses.standardized(advantage)
        log_prob = self.network.distribution.log_prob(trajectory.logits, trajectory.action)
        logits = trajectory.logits if self.switches.penalizes_kl else trajectory.logits[..., :0]
        return Batch(trajectory.inputs, trajectory.action, log_prob, value, advantage, target, logits)

    def loss(self, weights: Weights, batch: Batch, memory: Any, scalars: Scalars) -> tuple[Tensor, Tensor, Tensor]:
        """PPO's loss, the largest gap between a log-probability now and when acting, and the KL to penalise."""
        with using(self.network, weights):
            (logits, value), _ = self.network.unroll(batch.inputs, self.network.refresh(memory))
        distribution = self.network.distribution
        log_prob = distribution.log_prob(logits, batch.action)
        limits = (scalars["vf_clip_param"], scalars["vf_change_clip"])
        loss = (
            losses.policy_loss(log_prob, batch.log_prob, batch.advantage, scalars["clip_param"])
            + scalars["vf_loss_coeff"] * losses.value_loss(value, batch.value, batch.target, *limits)
            - scalars["entropy_coeff"] * tf.reduce_mean(distribution.entropy(logits))
        )
        kl = tf.reduce_mean(distribution.divergence(batch.logits, logits)) if self.switches.penalizes_kl else 0.0
        return loss, tf.reduce_max(tf.abs(log_prob - batch.log_prob)), kl


def adam(weights: Tensor, gradient: Tensor, state: Optimizer, scalars: Scalars) -> tuple[Tensor, Optimizer]:
    """One step of AdamW (Loshchilov and Hutter, 2019), after clipping the gradient's norm."""
    gradient *= tf.minimum(1.0, scalars["grad_clip"] / (tf.norm(gradient) + 1e-12))
    updates = state.updates + 1
    mean = BETA_1 * state.mean + (1 - BETA_1) * gradient
    square = BETA_2 * state.square + (1 - BETA_2) * tf.square(gradient)
    for_mean, for_square = (1 / (1 - beta**updates) for beta in (BETA_1, BETA_2))  # saves two divisions a weight
    direction = for_mean * mean / (tf.sqrt(for_square * square) + scalars["adam_epsilon"])
    return weights - scalars["lr"] * (direction + scalars["weight_decay"] * weights), Optimizer(updates, mean, square)


def _named(scalar_values: Tensor) -> Scalars:
    return dict(zip(SCALAR_KEYS, tf.unstack(scalar_values), strict=True))


def _normalized_rewards(learned: Learned, reward: Tensor, ended: Tensor, gamma: Tensor) -> tuple[Learned, Tensor]:
    def step(running: Tensor, inputs: tuple[Tensor, Tensor]) -> tuple[Tensor, tuple[Tensor]]:
        running = gamma * running + inputs[0]
        return tf.where(inputs[1], 0.0, running), (running,)

    running, (discounted,) = scan_in_place(step, learned.running_return, (reward, ended), [learned.running_return])
    returns = learned.returns.including(discounted)
    scaled = tf.clip_by_value(reward / returns.deviation, -REWARD_CLIP, REWARD_CLIP)
    return learned._replace(returns=returns, running_return=running), scaled


def _with_observations(learned: Learned, vectors: Tensor) -> Learned:
    """The moments change only here, after the updates, so that training sees what acting saw."""
    moments = learned.observations.including(vectors)
    frozen = tf.concat([moments.mean, moments.deviation, learned.weights.frozen[2 * vectors.shape[-1] :]], 0)
    return learned._replace(weights=learned.weights._replace(frozen=frozen), observations=moments)
