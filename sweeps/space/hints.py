"""What to tell someone who typed a key that does not belong where it stands."""

from collections.abc import Iterable

from archs.options import ModelOptions
from archs.references import suggest
from sweeps.space.fields import fields_of
from sweeps.space.schema import SearchConfig, TestConfig
from sweeps.spec import EnvConfig, TrainConfig

RLLIB_KEYS = {
    "use_lstm": "`core: lstm` on an architecture",
    "use_attention": "`core: gtrxl` on an architecture",
    "custom_model": "`core: file.py:Class` on an architecture, or `rllib_model.custom_model` with `core: rllib`",
    "lstm_cell_size": "an architecture's `size`",
    "lstm_use_prev_action": "`model.prev_actions`",
    "lstm_use_prev_reward": "`model.prev_rewards`",
    "attention_dim": "an architecture's `size`",
    "attention_num_transformer_units": "an architecture's `layers`",
    "attention_num_heads": "an architecture's `num_heads`",
    "attention_head_dim": "an architecture's `head_dim`",
    "attention_memory_inference": "an architecture's `memory_length`",
    "attention_memory_training": "an architecture's `memory_length`",
    "attention_position_wise_mlp_dim": "an architecture's `ff_size`",
    "attention_init_gru_gate_bias": "an architecture's `gate_bias`",
    "attention_use_n_prev_actions": "`model.prev_actions`",
    "attention_use_n_prev_rewards": "`model.prev_rewards`",
    "post_fcnet_activation": "`model.fcnet_activation`",
    "num_sgd_iter": "`train.num_epochs`",
    "sgd_minibatch_size": "`train.num_minibatches`, a count",
    "minibatch_size": "`train.num_minibatches`, a count",
    "train_batch_size": "`train.num_envs` times `train.rollout_length`",
    "rollout_fragment_length": "`train.rollout_length`",
    "num_envs_per_worker": "`train.num_envs`",
    "num_envs_per_env_runner": "`train.num_envs`",
    "num_workers": "`train.num_env_runners`",
    "num_rollout_workers": "`train.num_env_runners`",
    "lambda_": "`train.lambda`",
    "lr_schedule": "`train.lr: {linear: [start, end]}`",
    "entropy_coeff_schedule": "`train.entropy_coeff: {linear: [start, end]}`",
    "observation_filter": "`train.normalize_obs`",
    "env_config": "an environment's `args`",
    "num_samples": "`search.trials`",
    "timesteps_total": "`steps`",
}
_COMMON_NAMES = {
    "learning_rate": "lr",
    "hidden_size": "size",
    "num_layers": "layers",
    "kwargs": "args",
    "environments": "envs",
    "architectures": "archs",
    "total_timesteps": "steps",
}
_HOMES = {
    "under `train`": fields_of(TrainConfig),
    "under `model`": fields_of(ModelOptions),
    "under `search`": fields_of(SearchConfig),
    "under `test`": fields_of(TestConfig),
    "on an environment": fields_of(EnvConfig),
    "on an architecture": ("core", "params", "size", "layers", "memory_length", "num_heads", "rllib_model"),
    "at the top level or on an environment, so that every architecture gets the same budget": ("steps",),
    "at the top level or on an architecture": ("engine",),
}


def unknown_key(key: str, known: Iterable[str]) -> str:
    known = list(known)
    if key in RLLIB_KEYS:
        return f"Unknown key. RLlib's `{key}` is {RLLIB_KEYS[key]} here."
    if homes := [home for home, keys in _HOMES.items() if key in keys]:
        return f"Unknown key here. `{key}` belongs {' or '.join(homes)}."
    if ":" in key:
        return "Unknown key. Put a space after the colon."
    if key.isdigit():
        return "Unknown key. Write a number without commas, as in 200_000 or 0.001."
    return "Unknown key." + (suggest(_COMMON_NAMES.get(key, key), known) or f" The keys here are: {', '.join(known)}.")
