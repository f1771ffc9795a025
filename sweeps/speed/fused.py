"""Timing the fused engine, and a network on its own."""

import time
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any

import numpy as np
import tensorflow as tf

from archs.policy import Policy
from archs.spec import NetworkSpec
from archs.timeloop import Tensor, scan
from archs.weights import initial_weights
from sweeps.engines.fused.trainer import FusedTrainer
from sweeps.envs.make import make_env
from sweeps.spec import RunConfig, RunSpec

LATENCY_STEPS = 1000
_REPEATS = 5


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    tf.test.experimental.sync_devices()
    started = time.perf_counter()
    result = function(*arguments)
    tf.test.experimental.sync_devices()
    return result, time.perf_counter() - started


class FusedRun:
    def __init__(self, spec: RunSpec) -> None:
        self.trainer, built = timed(FusedTrainer, spec)
        self.compile_seconds = built + timed(self.trainer.warm_up)[1]
        self.params = self.trainer.params

    def iterate(self) -> tuple[int, float]:
        return self.trainer.config.train.batch_steps, timed(self.trainer.train)[1]

    def shares(self) -> dict[str, float]:
        collecting, learning = [], []
        for _ in range(_REPEATS):
            trajectory, seconds = timed(self.trainer.collect)
            collecting.append(seconds)
            learning.append(timed(self.trainer.learn, trajectory)[1])
        replay = self._replay(trajectory.action)
        replay()
        stepping = min(median(timed(replay)[1] for _ in range(_REPEATS)), median(collecting))
        parts = {"env": stepping, "acting": median(collecting) - stepping, "learning": median(learning)}
        return {f"{name}_share": seconds / sum(parts.values()) for name, seconds in parts.items()}

    def _replay(self, actions: Tensor) -> Callable[[], Any]:
        """Step the environments alone, with recorded actions."""
        envs, world = self.trainer.envs, self.trainer.programs.rollout.world
        if envs is not None:
            return lambda: [envs.step(action) for action in actions.numpy()]

        def step(state: Any, inputs: tuple[Tensor, Tensor]) -> tuple[Any, tuple[Tensor, ...]]:
            moved = world.step(state, *inputs)
            return moved.state, (moved.reward, *moved.observation)

        position = self.trainer.position
        dtypes = ["float32", *(part.dtype for part in position.inputs.observation)]
        compiled = tf.function(partial(scan, step, output_dtypes=dtypes), jit_compile=True, autograph=False)
        noise = tf.random.stateless_uniform((*actions.shape[:2], world.noise_size), (0, 0))
        return lambda: compiled(position.world, (actions, noise))


def latency(network: NetworkSpec, config: RunConfig) -> dict[str, float]:
    """Seconds for `Policy.act` on one observation, with its copies to and from the device."""
    policy = Policy(network, initial_weights(network, 0))
    with make_env(config.env) as env:
        observation, _ = env.reset(seed=0)
    seconds = []
    for _ in range(LATENCY_STEPS + 10):
        started = time.perf_counter()
        policy.act(observation)
        seconds.append(time.perf_counter() - started)
    return {f"latency_p{rank}": float(np.percentile(seconds[10:], rank)) for rank in (50, 99)}
