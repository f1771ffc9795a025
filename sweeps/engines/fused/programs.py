"""Compiled programs, kept by shape. Compiling takes as long as a short run, so a process reuses them."""

import json
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from archs.interface import Interface
from archs.network import Network
from archs.registry import core_class
from archs.spec import NetworkSpec
from sweeps.engines.fused.host_rollout import HostRollout
from sweeps.engines.fused.learner import Learner, Switches
from sweeps.engines.fused.rollout import Actor
from sweeps.engines.fused.task_rollout import TaskRollout
from sweeps.engines.fused.task_world import TaskWorld
from sweeps.envs.tasks import compiled_task
from sweeps.spec import EnvConfig, RunConfig

SHAPES_KEPT = 16


@dataclass
class Programs:
    rollout: TaskRollout | HostRollout
    learner: Learner
    warm: bool = False


def programs_for(config: RunConfig, interface: Interface, device: str) -> Programs:
    """Environments with equal spaces share a learner, and those on the host share a rollout too."""
    train = config.train
    sizes = (train.num_envs, train.rollout_length, train.num_epochs, train.num_minibatches)
    core: Any = core_class(config.core)
    learner = _learner(config.network(interface).model_dump_json(), core, Switches.of(train), sizes, device)
    task = json.dumps({"id": config.env.id, "args": config.env.args}) if compiled_task(config.env) else None
    return _programs(learner, task, train.num_envs, train.bootstrap_truncated)


@lru_cache(SHAPES_KEPT)
def _learner(spec: str, core: type, switches: Switches, sizes: tuple[int, ...], device: str) -> Learner:
    """`core`, `sizes` and `device` only tell entries apart, so that each holds one compiled program."""
    return Learner(Network(NetworkSpec.model_validate_json(spec)), switches)


@lru_cache(SHAPES_KEPT)
def _programs(learner: Learner, task_json: str | None, copies: int, bootstrap_truncated: bool) -> Programs:
    actor = Actor(learner.network, copies)
    task = compiled_task(EnvConfig.model_validate_json(task_json)) if task_json else None
    if task is None:
        return Programs(HostRollout(actor, bootstrap_truncated), learner)
    return Programs(TaskRollout(actor, TaskWorld(task, learner.network.spec.interface), bootstrap_truncated), learner)


def forget_programs() -> None:
    _programs.cache_clear()
    _learner.cache_clear()
