"""The bounds of a return, where they are known."""

import gymnasium

from sweeps.envs.task import TaskEnv
from sweeps.spec import EnvConfig

_REWARD_KEEPING_PACKAGES = ("popgym.wrappers", "gymnasium.wrappers.stateful_observation")


def known_score_range(made: gymnasium.Env, env: EnvConfig) -> tuple[float, float] | None:
    bare = made.unwrapped
    if env.wrappers and not _wrappers_keep_returns(made, len(env.wrappers)):
        return None
    if isinstance(bare, TaskEnv):
        return bare.task.score_range
    if env.id.startswith("popgym-"):
        return (0.0, 1.0) if "cartpole" in env.id.lower() else (-1.0, 1.0)
    if env.id.startswith("MiniGrid-"):
        return (-1.0, 1.0) if "Dynamic-Obstacles" in env.id else (0.0, 1.0)
    return None


def _wrappers_keep_returns(made: gymnasium.Env, count: int) -> bool:
    for _ in range(count):
        only_transforms = isinstance(made, gymnasium.ObservationWrapper | gymnasium.ActionWrapper)
        if not isinstance(made, gymnasium.Wrapper):
            return False
        if not only_transforms and not type(made).__module__.startswith(_REWARD_KEEPING_PACKAGES):
            return False
        made = made.env
    return True
