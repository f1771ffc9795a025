"""A rollout on a built-in task, which steps inside the compiled program."""

from contextlib import nullcontext
from functools import partial
from typing import Any

import tensorflow as tf

from archs.core import State
from archs.graph import GraphFunction
from archs.network import Inputs
from archs.timeloop import Tensor, scan_in_place
from archs.weights import Weights
from sweeps.engines.fused.columns import Columns
from sweeps.engines.fused.compiler import quickest_emitter
from sweeps.engines.fused.rollout import Actor, Position, Tensors, Trajectory
from sweeps.engines.fused.task_world import TaskWorld


class TaskRollout:
    def __init__(self, actor: Actor, world: TaskWorld, bootstrap_truncated: bool) -> None:
        self.actor, self.network, self.world = actor, actor.network, world
        self.bootstraps = bootstrap_truncated and world.task.truncates
        self.noise_size = self.network.distribution.noise_size + world.noise_size
        # Only what repeats is compiled, since each kernel costs far more to compile than to run once.
        self._compiled_loop = tf.function(self._loop, jit_compile=True, autograph=False)
        has_images = bool(self.network.spec.interface.image_fields)  # the usual emitter cuts patches twice as fast
        self._traced_run = GraphFunction(self._run, first_call=nullcontext if has_images else quickest_emitter)

    def run(self, flat: Weights, position: Position, uniform: Tensor) -> tuple[Position, Trajectory]:
        """`uniform` is `[T, B, noise_size]`: all the randomness that the actions and the task will need."""
        return self._traced_run(flat, self.actor.prepare(flat), position, uniform)

    def _run(self, flat: Weights, weights: Tensors, position: Position, uniform: Tensor) -> tuple[Position, Trajectory]:
        steps, length = uniform.shape[0], self.network.spec.max_seq_len
        for_actions, for_task = tf.split(uniform, [self.network.distribution.noise_size, self.world.noise_size], -1)
        memory, for_actions = self.actor.begin(flat, position.memory, for_actions)
        # One more chunk, of a single step whose effects are dropped, gives the value that follows the rollout.
        counts = tf.constant([length] * (steps // length) + [1])
        noise = tf.pad(tf.concat([for_actions, for_task], -1), [(0, length), (0, 0), (0, 0)])
        noise = tf.reshape(noise, (-1, length, *noise.shape[1:]))
        end, records, memories = self._compiled_loop(weights, position._replace(memory=memory), noise, counts)

        table, *images = (tf.reshape(x, (-1, *x.shape[2:])) for x in records)
        vector, decision, reward, ended, value_at_limit = self._columns.split(table[:steps])
        last_value = self._columns.split(table[steps])[1].value
        earlier = zip(position.inputs[1:], (decision.action, reward, ended), strict=True)
        observation = (vector, *(image[:steps] for image in images))
        inputs = Inputs(observation, *(tf.concat([before[None], x[:-1]], 0) for before, x in earlier))
        action, logits, value = decision
        memories = tuple(x[:-1] for x in memories)
        return end, Trajectory(inputs, logits, value, action, reward, ended, value_at_limit, last_value, memories)

    def _loop(
        self, weights: Tensors, position: Position, noise: Tensor, counts: Tensor
    ) -> tuple[Position, Tensors, State]:
        """Over chunks, and over the steps of each, so that only a chunk's first memory is kept.

        The position returned is the one at which the last chunk started.
        """
        vector, *images = position.inputs.observation
        value = position.inputs.prev_reward
        self._columns = Columns((vector, self.actor.decision, value, position.inputs.first, value), axes=1)
        of_step = [tf.TensorSpec((vector.shape[0], self._columns.width)), *images]
        of_chunk = [*(tf.TensorSpec((noise.shape[1], *x.shape), x.dtype) for x in of_step), *position.memory]

        def chunk(carry: tuple[Position, Position], inputs: Tensors) -> tuple[tuple[Position, Position], Tensors]:
            start, (noise, count) = carry[1], inputs
            end, records = scan_in_place(partial(self._step, weights), start, noise, of_step, count=count)
            return (start, end), (*records, *start.memory)

        (last, _), records = scan_in_place(chunk, (position, position), (noise, counts), of_chunk)
        return last, records[: len(of_step)], records[len(of_step) :]

    def _step(self, weights: Tensors, now: Position, noise: Tensor) -> tuple[Position, Tensors]:
        for_action, for_task = tf.split(noise, [self.network.distribution.noise_size, self.world.noise_size], -1)
        decision, memory = self.actor.decide(weights, now.inputs, now.memory, for_action)
        moved = self.world.step(now.world, decision.action, for_task)
        value_at_limit = nothing = tf.zeros_like(decision.value)
        if self.bootstraps:

            def bootstrap() -> Any:
                observation = self.world.observe(moved.final_state)
                final = Inputs(observation, decision.action, moved.reward, tf.zeros_like(moved.ended))
                return tf.where(moved.truncated, self.actor.decide(weights, final, memory, for_action)[0].value, 0.0)

            value_at_limit = tf.cond(tf.reduce_any(moved.truncated), bootstrap, lambda: nothing)
        vector, *images = now.inputs.observation
        record = (vector, decision, moved.reward, moved.ended, value_at_limit)
        following = Position(Inputs(moved.observation, decision.action, moved.reward, moved.ended), memory, moved.state)
        return following, (self._columns.join(record), *images)
