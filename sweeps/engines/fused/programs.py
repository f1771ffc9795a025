"""Compiled programs, kept by shape. Compiling takes as long as a short run, so a process reuses them."""

import json
from collections.abc import Hashable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from archs import backend, cpu
from archs.interface import Interface
from archs.network import classes_of
from archs.spec import NetworkSpec
from sweeps.engines.fused.host_rollout import HostRollout
from sweeps.engines.fused.learner import Learner, Switches
from sweeps.engines.fused.task_rollout import TaskRollout
from sweeps.engines.fused.task_world import TaskWorld
from sweeps.envs.tasks import compiled_task
from sweeps.spec import RunConfig

SHAPES_KEPT = 16


class _Sizes(NamedTuple):
    num_envs: int
    rollout_length: int
    num_epochs: int
    minibatches: int
    minibatch_sequences: int


@dataclass(eq=False)
class Programs:
    rollout: TaskRollout | HostRollout
    learner: Learner
    warm: bool = False


class PackedPrograms:
    """The same functions for a whole pack. Only a task has a `roll_out`."""

    def __init__(self, single: Programs) -> None:
        if isinstance(single.rollout, TaskRollout):
            self.roll_out = backend.Program(backend.trace(backend.map_runs(single.rollout.roll_out)))
        self.update = backend.Program(backend.jit(backend.map_runs(single.learner.update)))
        self.warm = False


def programs_for(config: RunConfig, interface: Interface, device: str, shortcuts: frozenset[str]) -> Programs:
    """Environments with equal spaces share a learner, and those on the host share a rollout too."""
    train = config.train
    sizes = _Sizes(train.num_envs, train.rollout_length, train.num_epochs, *train.minibatches)
    spec = config.network(interface)
    learner = _learner(spec.model_dump_json(), classes_of(spec), Switches.of(train), sizes, device, shortcuts)
    task = compiled_task(config.env)
    return _programs(
        learner, task and type(task), json.dumps(config.env.args if task else {}), train.bootstrap_truncated
    )


@lru_cache(SHAPES_KEPT)
def _learner(
    spec_json: str, classes: Hashable, switches: Switches, sizes: _Sizes, device: str, shortcuts: frozenset[str]
) -> Learner:
    """`classes` and `device` only tell entries apart, so that each holds one compiled program."""
    network = cpu.build_network(NetworkSpec.model_validate_json(spec_json), shortcuts)
    return Learner(network, switches, cpu.sequences_at_once(network, sizes.minibatch_sequences, shortcuts))


@lru_cache(SHAPES_KEPT)
def _programs(learner: Learner, task_type: Any, args_json: str, bootstrap_truncated: bool) -> Programs:
    network = learner.network
    if task_type is None:
        return Programs(HostRollout(network, bootstrap_truncated), learner)
    world = TaskWorld(task_type(**json.loads(args_json)), network.spec.interface)
    return Programs(TaskRollout(network, world, bootstrap_truncated), learner)


@lru_cache(SHAPES_KEPT)
def packed(single: Programs, size: int) -> PackedPrograms:
    """`size` only tells entries apart."""
    return PackedPrograms(single)


def forget_programs() -> None:
    packed.cache_clear()
    _programs.cache_clear()
    _learner.cache_clear()
