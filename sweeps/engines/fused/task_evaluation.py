"""Evaluation on a task, with the policy and the task in one program, for all the runs of a pack at once.

It plays the episodes that `evaluation.play` does, from the same noise. So a stored score can be had again, and traced.
"""

import json
from collections.abc import Sequence
from contextlib import nullcontext
from functools import lru_cache
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from keras import ops, tree

from archs import backend
from archs.acting import GREEDY, Tensors, decide, refreshed
from archs.backend import Tensor
from archs.network import Inputs, Network
from archs.policy import Policy
from archs.weights import Weights, unflatten
from sweeps import activity
from sweeps.engines.evaluation import EVALUATION_SEEDS, Played, action_seed, episodes_per_copy, play
from sweeps.engines.fused.rollout import Position
from sweeps.engines.fused.task_rollout import TaskWorld, can_compile_here
from sweeps.engines.protocol import Diverged
from sweeps.envs.task_vector import task_generator
from sweeps.envs.tasks import compiled_task
from sweeps.envs.vector import Episode
from sweeps.spec import RunSpec

STEPS = 32  # in one call
_NEVER = 2**31 - 1


class _Standing(NamedTuple):
    position: Position
    age: Tensor  # [B], steps since the episode began


class _TaskPlayer:
    def __init__(self, network: Network, world: TaskWorld) -> None:
        self.network, self.world = network, world
        # On TensorFlow neither is compiled, since that would take longer than an evaluation.
        self.begin = backend.Program(backend.trace(backend.map_runs(self._begin)))
        self.play = backend.Program(backend.trace(backend.map_runs(self._play)))

    def _begin(self, flat: Weights, noise: Tensor) -> _Standing:
        network, copies = self.network, noise.shape[0]
        state = tuple(self.world.task.reset(self.world.xp, noise))
        no_action = ops.zeros((copies, network.spec.interface.action_width))
        inputs = Inputs(self.world.observe(state), no_action, ops.zeros((copies,)), ops.ones((copies,), "bool"))
        memory = refreshed(network, unflatten(network, flat), network.initial_state(copies))
        return _Standing(Position(inputs, memory, state), ops.zeros((copies,), "int32"))

    def _play(self, flat: Weights, start: _Standing, for_actions: Tensor, for_task: Tensor, limits: Tensor) -> Any:
        """`STEPS` steps. Each uses a row of `for_task`, and one more if any copy is reset.

        Also returns how many rows they used, and for each step and copy its reward, the length of the episode that it
        ends or else 0, whether that was cut off, and whether the action was finite.
        """
        weights, (longest, wipe_every) = unflatten(self.network, flat), ops.unstack(limits)

        def step(carry: tuple[_Standing, Tensor], noise: Tensor) -> tuple[Any, Tensors]:
            ((inputs, memory, world), age), used = carry
            wipe = (age > 0) & (age % wipe_every == 0)
            (action, _, _), memory = decide(self.network, weights, inputs, memory, noise, wipe)
            is_last = age + 1 >= longest
            moved = self.world.step(world, action, for_task[used], for_task[used + 1], is_last)
            is_over = moved.terminated | moved.truncated
            ended = is_over | is_last
            position = Position(
                Inputs(self.world.observe(moved.state), action, moved.reward, ended), memory, moved.state
            )
            record = (moved.reward, ops.where(ended, age + 1, 0), ~is_over, ops.all(ops.isfinite(action), -1))
            used += 1 + ops.cast(ops.any(ended), "int32")
            return (_Standing(position, ops.where(ended, 0, age + 1)), used), record

        noise = self.network.distribution.shape_noise(for_actions)
        return backend.scan(step, (start, ops.zeros((), "int32")), noise, ["float32", "int32", "bool", "bool"])


def play_task(policies: Sequence[Policy], specs: Sequence[RunSpec], wipe_every: int | None = None) -> list[Played]:
    """The runs must share their network, their task and their evaluation's settings."""
    network, config, task = policies[0].network, specs[0].config, compiled_task(specs[0].config.env)
    assert task is not None
    if not can_compile_here(task):
        return [play(policy, spec, wipe_every) for policy, spec in zip(policies, specs, strict=True)]
    owed = np.tile(episodes_per_copy(config), (len(specs), 1))
    runs, copies = owed.shape
    player = _player(network, type(task), json.dumps(config.env.args), runs, copies)
    weights = tree.map_structure(
        lambda *parts: backend.as_tensor(np.stack(parts)), *(each.weights for each in policies)
    )
    limits = np.tile(
        np.array([min(config.evaluation.max_episode_steps, _NEVER), wipe_every or _NEVER], np.int32), (runs, 1)
    )
    of_actions = [np.random.default_rng(action_seed(spec)) for spec in specs]
    of_task = [task_generator(EVALUATION_SEEDS + spec.seed) for spec in specs]

    def draw(generator: np.random.Generator, steps: int, size: int = task.noise_size) -> np.ndarray:
        return generator.random((steps, copies, size), np.float32)

    with activity.compiling():
        standing = player.begin(weights, np.concatenate([draw(each, 1) for each in of_task]))
    for_task = np.stack([draw(each, 2 * STEPS) for each in of_task])
    episodes: list[list[Episode]] = [[] for _ in specs]
    unfinished = np.zeros((runs, copies))
    for call in count():
        for_actions = np.stack([draw(each, STEPS, network.distribution.noise_size) for each in of_actions])
        if config.evaluation.deterministic:
            for_actions[:] = GREEDY
        with nullcontext() if call else activity.compiling():
            (standing, used), records = player.play(weights, standing, for_actions, for_task, limits)
        activity.moved()
        reward, length, is_cut, is_finite = map(np.asarray, records)
        if not is_finite[owed.any(axis=1)].all():
            raise Diverged("The policy's actions are not finite.")
        rests = zip(for_task, np.asarray(used).tolist(), of_task, strict=True)
        for_task = np.stack([np.concatenate([rows[n:], draw(each, n)]) for rows, n, each in rests])
        for t in range(STEPS):
            unfinished += reward[:, t]
            for run, copy in np.argwhere((length[:, t] > 0) & (owed > 0)).tolist():
                # Rounded, because float32 rewards would add up to a hair above a perfect score.
                score = round(unfinished.item(run, copy), 6)
                episodes[run].append(Episode(copy, score, length.item(run, t, copy), {}, is_cut.item(run, t, copy)))
                owed[run, copy] -= 1
                unfinished[run, copy] = 0
        if not owed.any():
            break
    return list(map(Played, episodes))


@lru_cache(maxsize=16)
def _player(network: Network, task_type: Any, args_json: str, runs: int, copies: int) -> _TaskPlayer:
    """`runs` and `copies` only tell entries apart."""
    return _TaskPlayer(network, TaskWorld(task_type(**json.loads(args_json)), network.spec.interface))
