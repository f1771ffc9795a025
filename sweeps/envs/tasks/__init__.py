"""The built-in tasks, by name."""

from sweeps.envs.task import Task
from sweeps.envs.tasks.cards import RepeatFirst, RepeatPrevious
from sweeps.envs.tasks.cue_corridor import CueCorridor
from sweeps.envs.tasks.memory_chain import MemoryChain
from sweeps.envs.tasks.repeat_after_me import RepeatAfterMe
from sweeps.envs.tasks.stateless_cartpole import StatelessCartPole
from sweeps.envs.tasks.stateless_pendulum import StatelessPendulum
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
}


def compiled_task(env: EnvConfig) -> Task | None:
    """The task behind `env`, if it can step inside a compiled program."""
    if env.id not in TASKS or env.wrappers or env.workers:
        return None
    return TASKS[env.id](**env.args)
