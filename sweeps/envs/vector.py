"""Makes the kind of vector environment that suits a config. Code outside this package imports vectors from here."""

from sweeps import activity
from sweeps.envs.gym_vector import GymVectorEnv
from sweeps.envs.task_vector import TaskVectorEnv
from sweeps.envs.tasks import compiled_task
from sweeps.envs.vector_base import Episode, Setup, VectorEnv
from sweeps.envs.workers import WorkerVectorEnv
from sweeps.spec import EnvConfig

__all__ = ["Episode", "Setup", "VectorEnv", "make_vector_env"]


def make_vector_env(
    env: EnvConfig, copies: int, step_limit: int | None = None, setup: Setup | None = None
) -> VectorEnv:
    """`step_limit` truncates any episode that gets that long."""
    if task := compiled_task(env):
        return TaskVectorEnv(task, copies, step_limit, env)
    activity.enter(activity.Stage.BUILDING_ENVIRONMENTS)
    if env.workers:
        return WorkerVectorEnv(env, copies, step_limit, setup or Setup())
    return GymVectorEnv(env, range(copies), step_limit, setup or Setup())
