"""Learning: every PPO update on one rollout, as one compiled program."""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from archs.network import Inputs, Network
from archs.timeloop import Tensor, scan
from archs.weights import Weights, using
from sweeps.engines.fused import losses
from sweeps.engines.fused.moments import Moments
from sweeps.engines.fused.rollout import Trajectory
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

    @classmethod
    def start(cls, weights: Weights, vector_size: int, copies: int) -> "Learned":
        zeros = tf.zeros(weights.trainable.shape)
        optimizer = Optimizer(tf.zeros(()), zeros, zeros)
        weights = Weights(*map(tf.constant, weights))
        return cls(weights, optimizer, Moments.empty((vector_size,)), Moments.empty(()), tf.zeros(copies))


class Batch(NamedTuple):
    """`[max_seq_len, sequences, ...]`."""

    inputs: Inputs
    action: Tensor
    log_prob: Tensor
    value: Tensor
    advantage: Tensor
    target: Tensor


def scalars_at(train: TrainConfig, steps_done: int, run_steps: int) -> np.ndarray:
    """The values of `SCALAR_KEYS`. A limit that is not set is infinite."""
    settings = (getattr(train, key) for key in SCALAR_KEYS)
    return np.array([np.inf if s is None else value_at(s, steps_done, run_steps) for s in settings], np.float32)


class Learner:
    def __init__(self, network: Network, normalize_advantages: str, normalize_reward: bool) -> None:
        self.network = network
        self.normalize_advantages, self.normalize_reward = normalize_advantages, normalize_reward
        self.run = tf.function(self._run, jit_compile=True, autograph=False)

    def _run(
        self, learned: Learned, trajectory: Trajectory, scalar_values: Tensor, order: Tensor, updates: Tensor
    ) -> tuple[Learned, Tensor, Tensor]:
        """Update on the sequences in each of the first `updates` rows of `order`; 0 only compiles.

        Also returns whether all stayed finite, and the replay error of the first minibatch.
        """
        scalars = dict(zip(SCALAR_KEYS, tf.unstack(scalar_values), strict=True))
        reward = trajectory.reward * scalars["reward_scale"]
        if self.normalize_reward:
            learned, reward = _normalized_rewards(learned, reward, trajectory.ended, scalars["gamma"])
        batch = tf.nest.map_structure(self._into_sequences, self.prepare(trajectory, reward, scalars))
        memories = tuple(tf.reshape(x, (-1, *x.shape[2:])) for x in trajectory.memories)

        def update(index: Tensor, trainable: Tensor, optimizer: Optimizer, total: Tensor, error: Tensor) -> Any:
            chosen = order[index]
            minibatch = tf.nest.map_structure(lambda x: tf.gather(x, chosen, axis=1), batch)
            memory = tuple(tf.gather(x, chosen) for x in memories)
            with tf.GradientTape() as tape:
                tape.watch(trainable)
                loss, gap = self.loss(Weights(trainable, learned.weights.frozen), minibatch, memory, scalars)
            trainable, optimizer = adam(trainable, tape.gradient(loss, trainable), optimizer, scalars)
            return index + 1, trainable, optimizer, total + loss, tf.where(index == 0, gap, error)

        start = (0, learned.weights.trainable, learned.optimizer, 0.0, 0.0)
        _, trainable, optimizer, total, error = tf.while_loop(lambda index, *_: index < updates, update, start)
        learned = learned._replace(weights=learned.weights._replace(trainable=trainable), optimizer=optimizer)
        if self.network.spec.normalize_obs:
            learned = _with_observations(learned, trajectory.inputs.observation[0])
        return learned, tf.math.is_finite(total) & tf.reduce_all(tf.math.is_finite(trainable)), error

    def prepare(self, trajectory: Trajectory, reward: Tensor, scalars: Scalars) -> Batch:
        value, ended = trajectory.value, trajectory.ended
        following = tf.concat([value[1:], trajectory.last_value[None]], 0)
        v_next = tf.where(ended, trajectory.value_at_limit, following)
        advantage = losses.advantages(reward, value, v_next, ended, scalars["gamma"], scalars["lambda_"])
        target = advantage + value
        if self.normalize_advantages == "batch":
            advantage = losses.standardized(advantage)
        log_prob = self.network.distribution.log_prob(trajectory.logits, trajectory.action)
        return Batch(trajectory.inputs, trajectory.action, log_prob, value, advantage, target)

    def loss(self, weights: Weights, batch: Batch, memory: Any, scalars: Scalars) -> tuple[Tensor, Tensor]:
        """PPO's loss, and the largest gap between a log-probability now and when acting."""
        with using(self.network, weights):
            (logits, value), _ = self.network.unroll(batch.inputs, self.network.refresh(memory))
        distribution = self.network.distribution
        log_prob = distribution.log_prob(logits, batch.action)
        advantage = batch.advantage
        if self.normalize_advantages == "minibatch":
            advantage = losses.standardized(advantage)
        limits = (scalars["vf_clip_param"], scalars["vf_change_clip"])
        loss = (
            losses.policy_loss(log_prob, batch.log_prob, advantage, scalars["clip_param"])
            + scalars["vf_loss_coeff"] * losses.value_loss(value, batch.value, batch.target, *limits)
            - scalars["entropy_coeff"] * tf.reduce_mean(distribution.entropy(logits))
        )
        return loss, tf.reduce_max(tf.abs(log_prob - batch.log_prob))

    def _into_sequences(self, x: Tensor) -> Tensor:
        """`[chunks * L, B, ...]` to `[L, chunks * B, ...]`."""
        length = self.network.spec.max_seq_len
        chunks = x.shape[0] // length
        swapped = tf.transpose(tf.reshape(x, (chunks, length, *x.shape[1:])), (1, 0, *range(2, len(x.shape) + 1)))
        return tf.reshape(swapped, (length, chunks * x.shape[1], *x.shape[2:]))


def adam(weights: Tensor, gradient: Tensor, state: Optimizer, scalars: Scalars) -> tuple[Tensor, Optimizer]:
    """One step of AdamW (Loshchilov and Hutter, 2019), after clipping the gradient's norm."""
    gradient *= tf.minimum(1.0, scalars["grad_clip"] / (tf.norm(gradient) + 1e-12))
    updates = state.updates + 1
    mean = BETA_1 * state.mean + (1 - BETA_1) * gradient
    square = BETA_2 * state.square + (1 - BETA_2) * tf.square(gradient)
    direction = mean / (1 - BETA_1**updates) / (tf.sqrt(square / (1 - BETA_2**updates)) + scalars["adam_epsilon"])
    return weights - scalars["lr"] * (direction + scalars["weight_decay"] * weights), Optimizer(updates, mean, square)


def _normalized_rewards(learned: Learned, reward: Tensor, ended: Tensor, gamma: Tensor) -> tuple[Learned, Tensor]:
    def step(running: Tensor, inputs: tuple[Tensor, Tensor]) -> tuple[Tensor, tuple[Tensor]]:
        running = gamma * running + inputs[0]
        return tf.where(inputs[1], 0.0, running), (running,)

    running, (discounted,) = scan(step, learned.running_return, (reward, ended))
    returns = learned.returns.including(discounted)
    scaled = tf.clip_by_value(reward / returns.deviation, -REWARD_CLIP, REWARD_CLIP)
    return learned._replace(returns=returns, running_return=running), scaled


def _with_observations(learned: Learned, vectors: Tensor) -> Learned:
    """The moments change only here, after the updates, so that training sees what acting saw."""
    moments = learned.observations.including(vectors)
    frozen = tf.concat([moments.mean, moments.deviation, learned.weights.frozen[2 * vectors.shape[-1] :]], 0)
    return learned._replace(weights=learned.weights._replace(frozen=frozen), observations=moments)
