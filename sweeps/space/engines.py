"""Refuses what a cell's engine cannot honour, so that no key is ever ignored."""

from sweeps.engines.rllib import support
from sweeps.engines.rllib.support import STOCK_CORE
from sweeps.space.blame import report_clash
from sweeps.space.cell import Recipe
from sweeps.space.fields import clash
from sweeps.space.layers import is_refused, nest, under
from sweeps.space.plan import Draft
from sweeps.space.problems import Problems
from sweeps.space.values import Refused, combinations
from sweeps.spec import TrainConfig

_BATCH_KEYS = ("num_envs", "rollout_length", "max_seq_len", "num_minibatches")
_ONLY_VALUE_WHEN_FUSED = {("train", "algorithm"): "ppo", ("train", "num_env_runners"): 0}


def batches_fit(draft: Draft, problems: Problems) -> bool:
    layer = {path: each for path, each in under(draft.settings, "train").items() if path[1] in _BATCH_KEYS}
    if is_refused(layer):
        return False
    for values in combinations(layer):
        if message := clash(TrainConfig, nest(values).get("train", {})):
            report_clash(layer, message, ("train",), problems)
            return False
    return True


def check_engine_keys(draft: Draft, problems: Problems) -> None:
    core = draft.value("core")
    if draft.value("engine", default="fused") != "fused":
        return
    if under(draft.settings, "rllib_model") and core != STOCK_CORE:
        origin = draft.origin("rllib_model")
        problems.add(origin, "`rllib_model` sets up RLlib's own models, so it needs `core: rllib` and `engine: rllib`.")
    fix = f"Set `engine: rllib` on {draft.arch.family}"
    if core == STOCK_CORE:
        problems.add(draft.origin("core"), f"The fused engine cannot run RLlib's own models. {fix}.")
    for path, setting in draft.settings.items():
        is_honoured = path[:2] != ("train", "rllib_config") and (
            path not in _ONLY_VALUE_WHEN_FUSED or setting.samples() == (_ONLY_VALUE_WHEN_FUSED[path],)
        )
        if not is_honoured and not isinstance(setting.value, Refused):
            problems.add(setting.origin, f"The fused engine cannot honour this. {fix}, or keep the key away from it.")


def check_rllib(draft: Draft, recipe: Recipe, problems: Problems) -> None:
    refused = set()
    for draw in combinations({key: draft.settings[path] for key, path in recipe.paths.items()}):
        config = recipe.config(draw)
        for key, message in support.problems(config):
            if key not in refused:
                refused.add(key)
                problems.add(draft.origin(*key.split(".")), message)
        for message in support.warnings(config):
            problems.warn(draft.arch.origin, message)
