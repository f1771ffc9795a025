"""The checks of `make gpu-check`, in a process that has loaded a backend. Each gives a list of findings."""

from functools import partial
from statistics import fmean
from typing import Any

import numpy as np
from gymnasium import spaces
from keras import ops, tree

from archs import backend, cpu
from archs.backend import Tensor
from archs.interface import Interface
from archs.network import Inputs, Network
from archs.spec import NetworkSpec
from archs.weights import Weights, initial_weights, using
from sweeps.engines.fused.trainer import CALL_SECONDS, FusedRun, FusedTrainer, or_raise
from sweeps.engines.protocol import attempt
from sweeps.spec import RunSpec
from sweeps.speed.points import workloads

TOLERANCE = 1e-4
LENGTH, COPIES, WIDTH = 24, 4, 5
LEARNING_STEPS = 200_000

Finding = tuple[str, bool]  # and whether it passes


class DeviceChecks:
    def __init__(self, needs_gpu: bool) -> None:
        self._device = backend.default_device()
        if backend.is_gpu(self._device) != needs_gpu:
            raise RuntimeError(f"The {backend.NAME} backend chose {self._device}.")

    def core(self, name: str) -> list[Finding]:
        return self._network(name, name, spaces.Box(-1, 1, (WIDTH,)))

    def convolutions(self) -> list[Finding]:
        return self._network("convolutions", "none", spaces.Box(0, 255, (20, 20, 3), np.uint8))

    def learning(self, core: str, pack: int, least_score: float) -> list[Finding]:
        """On the reference workload. The pack's last run has the same seed as its first."""
        _, (cell,) = workloads(None, [core], ["repeat_previous"], [f"steps={LEARNING_STEPS}"], backend.NAME)
        config, seeds = cell.config({}), [*range(pack - 1), 0]
        runs = [FusedRun(RunSpec(arch=core, env="", phase="test", trial=0, seed=s, config=config)) for s in seeds]
        trainer, guard = FusedTrainer(runs, pack), backend.forbidding_transfers()
        curves, findings = trainer.train(runs), []
        if guard is not None:
            with guard:
                refusal = attempt(lambda: curves.extend(trainer.train(runs, CALL_SECONDS)))
            findings.append(
                (f"training must move only its metrics between host and device. {refusal or ''}", not refusal)
            )
        while not runs[0].finished:
            curves += [list(map(or_raise, curve)) for curve in trainer.train(runs, CALL_SECONDS)]
        error = max(or_raise(point).replay_error for curve in curves for point in curve)
        score = fmean(or_raise(evaluation).score for evaluation in trainer.evaluate(runs))
        first, last = (runs[place].state.learned.weights.trainable for place in (0, -1))
        findings += [
            (f"a pack of {pack} scores {score:.2f} on repeat_previous (at least {least_score})", score >= least_score),
            (f"its replay error is {error:.1e} (at most {TOLERANCE:g})", error <= TOLERANCE),
            ("one seed in two places of the pack must end with the same weights", np.array_equal(first, last)),
        ]
        return [(f"{core}: {finding}", passes) for finding, passes in findings]

    def close(self) -> None:
        """`Child` calls this when the parent has gone."""

    def _network(self, label: str, core: str, observation: spaces.Space) -> list[Finding]:
        """A pack as the device trains it against one plain network on the CPU, and single steps against a sequence."""
        spec = NetworkSpec(interface=Interface.of(observation, spaces.Discrete(3)), core=core)
        network = cpu.build_network(spec, cpu.shortcuts_for(backend.is_gpu(self._device), plain=False))
        random = np.random.default_rng(0)
        start = initial_weights(spec, seed=0)
        weights = start._replace(trainable=start.trainable + 0.02 * random.standard_normal(len(start.trainable), "f"))
        observation.seed(0)
        packed = spec.interface.pack([observation.sample() for _ in range(LENGTH * COPIES)])
        observed, zeros = (
            tuple(x.reshape(LENGTH, COPIES, *x.shape[1:]) for x in packed),
            np.zeros((LENGTH, COPIES), "f"),
        )
        inputs = Inputs(observed, zeros[..., None], zeros, random.random((LENGTH, COPIES)) < 0.1)
        inputs = tree.map_structure(backend.as_tensor, inputs)

        def train(weights: Weights, network: Network = network) -> Any:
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
            expected = backend.jit(partial(train, network=Network(spec)))(weights)
        with backend.on_device(self._device):
            on_device = backend.jit(backend.map_runs(lambda weights: (train(weights), act(weights))))
            pair = on_device(Weights(*(np.stack(each) for each in zip(start, weights, strict=True))))
        trained, acted = tree.map_structure(lambda x: x[1], pair)
        return [
            _within(f"{label}: outputs and gradients differ from the CPU's by", trained, expected),
            _within(f"{label}: acting differs from training by", acted, trained[1]),
        ]


def _within(what: str, found: Any, expected: Any) -> Finding:
    """Relative to each array's largest value."""
    pairs = zip(map(np.asarray, tree.flatten(found)), map(np.asarray, tree.flatten(expected)), strict=True)
    gap = np.max([np.abs(a - b).max() / np.abs(b).max() for a, b in pairs])
    return f"{what} {gap:.1e} (at most {TOLERANCE:g})", bool(gap <= TOLERANCE)
