"""What the name of a logged column or tag says about its values."""

import re
from collections.abc import Iterable

import pandas as pd

from analysis.importers.logs import LoggedRun, Warn

PROGRESS_RETURNS = (
    "env_runners/episode_return_mean",
    "env_runners/episode_reward_mean",
    "episode_return_mean",
    "episode_reward_mean",
    "sampler_results/episode_reward_mean",
    "rollout/ep_rew_mean",
)
TUNE_PREFIX = "ray/tune/"
RETURNS = (
    "episode/reward_mean",
    "charts/episodic_return",
    *PROGRESS_RETURNS,
    *(TUNE_PREFIX + name for name in PROGRESS_RETURNS),
)
_SUMMARY = re.compile(r"mean|avg|average|median|running|moving|smooth|(?<![a-z])(max|min|std|ema|last|rate)(?![a-z])")
_EVALUATION = re.compile(r"(?<![a-z])(eval|test(?![a-z])|valid)|testep")
_EPISODE_RETURN = re.compile(r"(?<![a-z])ep(isode)?[\W_]?(ret|rew|score)")


def plain(name: str) -> str:
    """A tag as it compares with its spelling in a file name, where `/` becomes `_`."""
    return re.sub(r"[\W_]+", "_", name.lower())


def find_return(names: Iterable[str], metric: str | None) -> str | None:
    """The name that `--metric` means, or else the first known name of a return."""
    spelled = {plain(name): name for name in names}
    return next((spelled[name] for name in map(plain, [metric] if metric else RETURNS) if name in spelled), None)


def may_be_a_return(name: str) -> bool:
    return bool(re.search("ret|rew|score", name.lower()))


def is_evaluation(name: str) -> bool:
    return bool(_EVALUATION.search(name.lower()))


def is_episodic(name: str) -> bool:
    """CleanRL's word for a value that is logged once for each episode."""
    return "episodic" in name.lower() and not _SUMMARY.search(name.lower())


def has_a_point_per_episode(run: LoggedRun, warn: Warn) -> bool:
    """As the format or the name says. Otherwise a guess from the name and the steps, with a warning."""
    name = run.metric.lower()
    if run.per_episode is not None:
        return run.per_episode
    if is_episodic(name) or _SUMMARY.search(name):
        return is_episodic(name)
    gaps: pd.Series = run.curve.steps.diff().dropna()
    shared_steps = ((gaps == 0) & (run.curve.return_mean.diff()[1:] != 0)).sum()
    series = run.metric or run.path.name
    if shared_steps > 1 or (_EPISODE_RETURN.search(name) and not is_evaluation(name)):
        warn(f"Guessed that {series} has a point per episode. If each point is a mean, add --no-per-episode.")
        return True
    if gaps.nunique() > 2:
        warn(f"{series} is scored by its last point. If each point is one episode, add --per-episode.")
    return False
