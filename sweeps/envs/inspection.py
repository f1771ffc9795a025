"""All that checking a space needs to know about an environment. Finding it out builds several copies."""

import inspect
import random
import tracemalloc
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
import psutil
from gymnasium.envs.registration import load_env_creator
from pydantic import BaseModel

from analysis.cells import MemoryKind
from archs.interface import Interface
from archs.references import resolve
from sweeps.envs import old_gym
from sweeps.envs.batch import Row
from sweeps.envs.make import describe_env, make_env
from sweeps.envs.registry import Place
from sweeps.envs.seeding import seed_construction
from sweeps.envs.tasks import task_class
from sweeps.envs.wrapper_chain import NORMALIZERS, normalizers_of, share_a_layer
from sweeps.spec import EnvConfig


class Inspection(BaseModel, frozen=True):
    interface: Interface
    score_range: tuple[float, float] | None
    is_task: bool
    needs_jax: bool
    memory_kind: MemoryKind | None
    dependency: int | None  # for a task, the steps between a cue and its use
    delay_key: str | None  # the argument that sets `dependency`
    trained_args: dict[str, Any] = {}  # the value in training of each key of `test_args`, where it is known
    time_limit: int | None  # the most steps of an episode, if it says
    is_shared: bool  # its factory returns the same object every time
    is_unbatched: bool  # a vector environment whose copies cannot be rows of one vector
    normalizers: tuple[str, ...]  # its wrappers that keep running statistics
    bytes_each: int  # the memory that one copy takes
    corrections: tuple[str, ...]  # what the first release got wrong on it, each worded as the end of a sentence


def inspect_env(env: EnvConfig) -> Inspection:
    facts, copies = describe_env(env), compare_copies(env)
    task = task_class(env.id, env.args)
    old, new = facts.legacy_interface, facts.interface
    corrections = {
        "evaluated on the levels that the constructor had drawn for training": copies.draws_when_built,
        "read its images in another way": old.fields != new.fields,
        "scaled its actions to an infinite bound": old.action != new.action,
        "left out its registered arguments": copies.has_private_args,
    }
    return Inspection(
        interface=facts.interface,
        score_range=facts.score_range,
        is_task=task is not None,
        needs_jax=task is not None and task.needs_jax,
        memory_kind=facts.memory_kind,
        dependency=facts.dependency,
        delay_key=facts.delay_key,
        trained_args=_trained_args(env) if env.test_args else {},
        time_limit=facts.time_limit,
        is_shared=copies.is_shared,
        is_unbatched=copies.is_unbatched,
        normalizers=tuple(copies.normalizers),
        bytes_each=copies.bytes_each,
        corrections=tuple(text for text, applies in corrections.items() if applies),
    )


def _trained_args(env: EnvConfig) -> dict[str, Any]:
    """Those that `args` leaves out are read from the task's options, the registry or the factory's signature."""
    known: dict[str, Any] = {}
    with suppress(ValueError, TypeError):  # it may have no signature, or be registered elsewhere
        if task_type := task_class(env.id, env.args):
            known = dict(task_type(**env.args).options)
        else:
            spec = gymnasium.registry.get(env.id.rpartition(":")[2])
            factory: Any = spec.entry_point if spec else resolve(env.id)
            signature = inspect.signature(load_env_creator(factory) if isinstance(factory, str) else factory)
            known = {name: each.default for name, each in signature.parameters.items()}
            known |= {"max_episode_steps": spec.max_episode_steps, **spec.kwargs} if spec else {}
    known |= env.args
    return {key: known[key] for key in env.test_args if isinstance(known.get(key), int | float | str)}


def normalizer_message(name: str, normalizers: tuple[str, ...]) -> str:
    ours = " and ".join(f"train.{NORMALIZERS[each]}: true" for each in normalizers)
    return (
        f"{name} is wrapped in {' and '.join(normalizers)}, whose running statistics evaluation and saved policies "
        f"never get, so its scores are not to be trusted. Take that out and set {ours}, on the fused engine."
    )


@dataclass(frozen=True)
class CopyFacts:
    is_shared: bool  # two copies hold the same object
    is_unbatched: bool
    normalizers: list[str]
    draws_when_built: bool  # its constructor draws from the global random generators
    has_private_args: bool  # registered with gym 0.19 or older, which kept its arguments in `_kwargs`
    bytes_each: int


def compare_copies(env: EnvConfig) -> CopyFacts:
    """Builds it twice, to see whether its copies are independent and how much memory each takes.

    The first copy is closed before the second is built, since some simulators allow one at a time.
    """
    first = make_env(env)
    first.close()
    seed_construction(0, 1)
    untouched = _next_draws()
    resident = psutil.Process().memory_info().rss
    tracemalloc.start()
    try:
        second = make_env(env, 0, Place(vector_index=1))
        # Tracing is exact for small objects, and the resident size sees what a native simulator allocates.
        size = max(tracemalloc.get_traced_memory()[0], _native_growth(resident))
    finally:
        tracemalloc.stop()
    with closing(second):
        return CopyFacts(
            is_shared=share_a_layer([first, second]),
            is_unbatched=isinstance(row := second.unwrapped, Row)
            and (row is not second or not row.batch.can_share(interrupts=False)),
            normalizers=normalizers_of(second),
            draws_when_built=_next_draws() != untouched,
            has_private_args=old_gym.has_private_args(env.id),
            bytes_each=size,
        )


def _next_draws() -> tuple[float, float]:
    return random.random(), np.random.random()


def _native_growth(resident_before: int) -> int:
    """Growth of less than a few megabytes is ignored, since the allocator alone can cause that."""
    growth = psutil.Process().memory_info().rss - resident_before - tracemalloc.get_tracemalloc_memory()
    return growth if growth > 2**22 else 0
