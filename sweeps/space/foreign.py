"""Recognises the keys, files and search forms of other libraries, and says what to write in a space instead."""

import json
import re
from typing import Any

from sweeps.engines import ENGINES

_MINIBATCHES = "`train.num_minibatches`, a count"
_NO_EARLY_STOP = "nearest to the penalty of `train.kl_coeff` and `train.kl_target`, since updates never stop early"

# With the keys of the RL Zoo's files, and of sb3-contrib's RecurrentPPO.
SB3 = {
    "n_steps": "`train.rollout_length`",
    "n_envs": "`train.num_envs`",
    "n_epochs": "`train.num_epochs`",
    "n_timesteps": "`steps`",
    "total_timesteps": "`steps`",
    "batch_size": _MINIBATCHES,
    "learning_rate": "`train.lr`",
    "gae_lambda": "`train.lambda`",
    "clip_range": "`train.clip_param`",
    "clip_range_vf": "`train.vf_change_clip`",
    "ent_coef": "`train.entropy_coeff`",
    "vf_coef": "`train.vf_loss_coeff`",
    "max_grad_norm": "`train.grad_clip`",
    "target_kl": _NO_EARLY_STOP,
    "normalize_advantage": "`train.normalize_advantages: minibatch`",
    "normalize": "`train.normalize_obs` and `train.normalize_reward`",
    "norm_obs": "`train.normalize_obs`",
    "norm_reward": "`train.normalize_reward`",
    "policy": "an architecture's `core`",
    "policy_kwargs": "the `model` block and an architecture's own options",
    "net_arch": "`model.head_hiddens`, or `model.fcnet_hiddens` for layers before the core",
    "activation_fn": "`model.fcnet_activation`",
    "ortho_init": "`model.orthogonal_gain`",
    "lstm_hidden_size": "an architecture's `size`",
    "n_lstm_layers": "an architecture's `layers`",
    "shared_lstm": "`model.vf_share_layers`",
    "enable_critic_lstm": "`model.vf_share_layers: false`",
    "share_features_extractor": "`model.vf_share_layers`",
    "frame_stack": "`core: frame_stack`, or the wrapper `FrameStackObservation`",
    "env_kwargs": "an environment's `args`",
    "env_wrapper": "an environment's `wrappers`",
    "n_eval_episodes": "`test.episodes`",
}
CLEANRL = {
    "env_id": "an entry of `envs`",
    "exp_name": "`name`",
    "num_steps": "`train.rollout_length`",
    "update_epochs": "`train.num_epochs`",
    "anneal_lr": "`train.lr_decay: true`",
    "norm_adv": "`train.normalize_advantages: minibatch`",
    "clip_coef": "`train.clip_param`",
    "clip_vloss": "`train.vf_change_clip`",
    "trxl_dim": "an architecture's `size`",
    "trxl_num_layers": "an architecture's `layers`",
    "trxl_num_heads": "an architecture's `num_heads`",
    "trxl_memory_length": "an architecture's `memory_length`",
}
# CleanRL shares these with SB3.
_OF_BOTH = ("total_timesteps", "learning_rate", "gae_lambda", "ent_coef", "vf_coef", "max_grad_norm", "target_kl")

_TUNE_FORMS = {
    "grid_search": "{grid: [...]}",
    "choice": "{choice: [...]}",
    "sample_from": "{choice: [...]}",
    **dict.fromkeys(("uniform", "quniform", "randn", "qrandn"), "{uniform: [low, high]}"),
    **dict.fromkeys(("loguniform", "qloguniform"), "{loguniform: [low, high]}"),
    **dict.fromkeys(("randint", "qrandint", "lograndint", "qlograndint"), "{int: [low, high]}"),
}
_SPELT_AS_OURS = ("choice", "uniform", "loguniform")
_TUNE_CALL = re.compile(r"\s*(?:ray\.)?tune\.(\w+)\(|\s*(grid_search)\(")


def translate_key(key: str) -> str | None:
    """A sentence that gives our name for another library's key. A flag's spelling, as in `--num-steps`, counts too."""
    word = key.strip("-").replace("-", "_").lower()
    for engine in ENGINES.values():
        if sentence := engine.translate_key(key, word):
            return sentence
    for library, keys in (("SB3's", SB3), ("CleanRL's", CLEANRL)):
        if word in keys:
            owner = "SB3's and CleanRL's" if word in _OF_BOTH else library
            return f"{owner} `{key}` is {keys[word]} here."
    return None


def translate_file(document: dict[str, Any]) -> str | None:
    """How to rewrite this as a space, if it is a file of an engine's library."""
    return next(filter(None, (engine.translate_file(document) for engine in ENGINES.values())), None)


def tune_form(raw: Any) -> str | None:
    """Which of Ray Tune's forms `raw` is, if any: a mapping such as {grid_search: [...]}, or a call pasted as text."""
    if isinstance(raw, str):
        call = _TUNE_CALL.match(raw)
        return name if call and (name := call[1] or call[2]) in _TUNE_FORMS else None
    for key, value in raw.items() if isinstance(raw, dict) else ():
        name = key.removeprefix("ray.").removeprefix("tune.")
        stands_alone = len(raw) == 1 or name == "grid_search"
        has_arguments = isinstance(value, str if name == "sample_from" else list)
        if name in _TUNE_FORMS and key not in _SPELT_AS_OURS and stands_alone and has_arguments:
            return name
    return None


def wandb_form(raw: Any) -> str | None:
    """What to write instead, if `raw` is one of the forms of a parameter in a W&B sweep."""
    keys = raw.keys() - {"distribution", "probabilities", "q"} if isinstance(raw, dict) else set()
    if keys == {"value"}:
        return f"the value itself, {json.dumps(raw['value'])}"
    if keys == {"parameters"} and isinstance(raw["parameters"], dict):
        return "the mapping that is under `parameters`"
    if keys == {"values"} and isinstance(raw["values"], list):
        return f"{{grid: {json.dumps(raw['values'])}}} to give each value its own cell"
    is_range = keys == {"min", "max"} or (keys == {"mu", "sigma"} and "distribution" in raw)
    return "{grid: [...]} to give each value its own cell" if is_range else None


def wandb_message(ours: str) -> str:
    return (
        f"This is W&B's form, and would be handed on as a mapping. Write {ours}. "
        "If the mapping itself is meant, write {grid: [THE MAPPING]}."
    )


def refuse_tune_forms(raw: Any) -> None:
    """Raises ValueError if one stands anywhere in `raw`. Inside `args` it would otherwise pass as a plain value."""
    if name := tune_form(raw):
        cells = "" if name == "grid_search" else " to search, or {grid: [...]}"
        raise ValueError(
            f"`{name}` is Ray Tune's form, and would be taken for one value. "
            f"Write {_TUNE_FORMS[name]}{cells} to give each value its own cell."
        )
    for part in raw.values() if isinstance(raw, dict) else raw if isinstance(raw, list) else ():
        refuse_tune_forms(part)
