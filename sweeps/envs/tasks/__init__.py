"""The built-in tasks by name, and the task behind an id."""

from contextlib import suppress
from typing import Any

from archs.references import resolve
from sweeps.envs.gymnax_lookup import gymnax_class
from sweeps.envs.seeding import seed_globals
from sweeps.envs.task import Task, TaskEnv
from sweeps.envs.tasks.bakker_tmaze import BakkerTMaze
from sweeps.envs.tasks.bandit import Bandit
from sweeps.envs.tasks.cards import Autoencode, CountRecall, RepeatFirst, RepeatPrevious
from sweeps.envs.tasks.cue_corridor import CueCorridor
from sweeps.envs.tasks.memory_chain import MemoryChain
from sweeps.envs.tasks.repeat_after_me import RepeatAfterMe
from sweeps.envs.tasks.stateless_cartpole import StatelessCartPole
from sweeps.envs.tasks.stateless_pendulum import StatelessPendulum
from sweeps.envs.tasks.timed_tmaze import ActiveTMaze, PassiveTMaze
from sweeps.envs.tasks.tmaze import TMaze
from sweeps.envs.tasks.visual_match import VisualMatch
from sweeps.spec import EnvConfig

TASKS: dict[str, type[Task]] = {
    "repeat_previous": RepeatPrevious,
    "repeat_first": RepeatFirst,
    "memory_chain": MemoryChain,
    "tmaze": TMaze,
    "repeat_after_me": RepeatAfterMe,
    "stateless_cartpole": StatelessCartPole,
    "stateless_pendulum": StatelessPendulum,
    "visual_match": VisualMatch,
    "cue_corridor": CueCorridor,
    "passive_tmaze": PassiveTMaze,
    "active_tmaze": ActiveTMaze,
    "bakker_tmaze": BakkerTMaze,
    "autoencode": Autoencode,
    "count_recall": CountRecall,
    "bandit": Bandit,
}


def built_in_env(task: str, **args: Any) -> TaskEnv:
    """What `gymnasium.make` calls."""
    return TaskEnv(TASKS[task], **args)


def task_class(env_id: str, args: dict[str, Any] | None = None) -> type[Task] | None:
    """None for any other environment. This imports the user's file, so a sweep's driver asks the probe instead."""
    if ":" not in env_id:
        return TASKS.get(env_id)
    seed_globals(0)  # what a module draws as it is imported must not depend on the run that happens to import it
    found = None
    with suppress(ValueError):  # the name may be one that the file registers
        found = resolve(env_id)
    if isinstance(found, type) and issubclass(found, Task):
        return found
    return gymnax_class(env_id, found, args or {})


def can_compile(env: EnvConfig) -> bool:
    """If it is a task."""
    return not env.wrappers and not env.workers


def compiled_task(env: EnvConfig) -> Task | None:
    """The task behind `env`, if it can step inside a compiled program."""
    task_type = task_class(env.id, env.args) if can_compile(env) else None
    return task_type(**env.args) if task_type else None
