"""The checks of `make gpu-check`, in a process that has loaded JAX. Each yields findings, and whether each passes."""

from statistics import fmean
from typing import Any

import numpy as np
from gymnasium import spaces
from keras import ops, tree

from archs import backend
from archs.backend import Tensor
from archs.interface import Interface
from archs.network import Inputs, Network
from archs.spec import NetworkSpec
from archs.weights import Weights, initial_weights, using
from sweeps.engines.fused.pack import TaskPack
from sweeps.engines.fused.trainer import FusedTrainer
from sweeps.spec import RunSpec
from sweeps.speed.points import workloads

TOLERANCE = 1e-4
LENGTH, COPIES, WIDTH = 24, 4, 5
LEARNING_STEPS = 200_000
LEAST_SCORE = 0.5  # without memory about -0.5, and 1 at best

Finding = tuple[str, bool]


class DeviceChecks:
    def __init__(self, needs_gpu: bool) -> None:
        self._device = backend.default_device()
        if backend.is_gpu(self._device) != needs_gpu:
            raise RuntimeError(f"JAX chose {self._device}.")

    def core(self, name: str) -> list[Finding]:
        """A pack on the device against a single network on the CPU, and single steps against a whole sequence."""
        spec = NetworkSpec(interface=Interface.of(spaces.Box(-1, 1, (WIDTH,)), spaces.Discrete(3)), core=name)
        network, random = Network(spec), np.random.default_rng(0)
        start = initial_weights(spec, seed=0)
        weights = start._replace(trainable=start.trainable + 0.02 * random.standard_normal(len(start.trainable), "f"))
        observed, first = random.standard_normal((LENGTH, COPIES, WIDTH), "f"), random.random((LENGTH, COPIES)) < 0.1
        inputs = Inputs((observed,), np.zeros((LENGTH, COPIES, 1), "f"), np.zeros((LENGTH, COPIES), "f"), first)

        def train(weights: Weights) -> Any:
            def loss(trainable: Tensor) -> Any:
                with using(network, weights._replace(trainable=trainable)):
                    outputs, _ = network.unroll(inputs, network.initial_state(COPIES))
                return ops.mean(ops.square(outputs.logits)) + ops.mean(ops.square(outputs.value)), outputs

            return backend.gradient(loss, weights.trainable)

        def act(weights: Weights) -> Any:
            def step(state: Any, now: Inputs) -> Any:
                with using(network, weights):
                    outputs, state = network.unroll(tree.map_structure(lambda x: x[None], now), state)
                return state, (outputs.logits[0], outputs.value[0])

            return backend.scan(step, network.initial_state(COPIES), inputs, ["float32"] * 2)[1]

        with backend.on_device("/CPU:0"):
            expected = backend.jit(train)(weights)
        with backend.on_device(self._device):
            on_device = backend.jit(backend.map_runs(lambda weights: (train(weights), act(weights))))
            pair = on_device(Weights(*(np.stack(each) for each in zip(start, weights, strict=True))))
        trained, acted = tree.map_structure(lambda x: x[1], pair)
        return [
            _within("outputs and gradients differ from the CPU's by", trained, expected),
            _within("acting differs from training by", acted, trained[1]),
        ]

    def learning(self, core: str, pack: int) -> list[Finding]:
        """On the reference workload. The pack's last run has the same seed as its first."""
        _, (cell,) = workloads(None, [core], ["repeat_previous"], [f"steps={LEARNING_STEPS}"], "jax")
        config, seeds = cell.config({}), [*range(pack - 1), 0]
        runs = [FusedTrainer(RunSpec(arch=core, env="", phase="test", trial=0, seed=s, config=config)) for s in seeds]
        packed = TaskPack(runs, pack)
        error = max(_result(point).replay_error for _ in range(config.iterations) for point in packed.train(runs))
        packed.unstack(runs)
        score = fmean(_result(evaluation).score for evaluation in packed.evaluate(runs))
        is_repeatable = np.array_equal(runs[0].learned.weights.trainable, runs[-1].learned.weights.trainable)
        return [
            (f"a pack of {pack} scores {score:.2f} on repeat_previous (at least {LEAST_SCORE})", score >= LEAST_SCORE),
            (f"its replay error is {error:.1e} (at most {TOLERANCE:g})", error <= TOLERANCE),
            ("one seed in two places of the pack must end with the same weights", is_repeatable),
        ]

    def close(self) -> None:
        """`Child` calls this when the parent has gone."""


def _within(what: str, found: Any, expected: Any) -> Finding:
    """Relative to each array's largest value."""
    pairs = zip(map(np.asarray, tree.flatten(found)), map(np.asarray, tree.flatten(expected)), strict=True)
    gap = np.max([np.abs(a - b).max() / np.abs(b).max() for a, b in pairs])
    return f"{what} {gap:.1e} (at most {TOLERANCE:g})", bool(gap <= TOLERANCE)


def _result(result: Any) -> Any:
    if isinstance(result, Exception):
        raise result
    return result
