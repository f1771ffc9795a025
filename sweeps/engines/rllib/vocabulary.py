"""What to write in a space in place of RLlib's keys and its experiment files."""

from collections.abc import Mapping
from typing import Any

_MINIBATCHES = "`train.num_minibatches`, a count"
_BATCH = "`train.num_envs` times `train.rollout_length`"

KEYS = {
    "use_lstm": "`core: lstm` on an architecture",
    "use_attention": "`core: gtrxl` on an architecture",
    "custom_model": "`core: file.py:Class` on an architecture, or `rllib_model.custom_model` with `core: rllib`",
    "custom_options": "`rllib_model.custom_model_config`",
    "lstm_cell_size": "an architecture's `size`",
    "lstm_use_prev_action": "`model.prev_actions`",
    "lstm_use_prev_reward": "`model.prev_rewards`",
    "lstm_use_prev_action_reward": "`model.prev_actions` and `model.prev_rewards`",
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
    "sgd_minibatch_size": _MINIBATCHES,
    "minibatch_size": _MINIBATCHES,
    "train_batch_size": _BATCH,
    "train_batch_size_per_learner": _BATCH,
    "rollout_fragment_length": "`train.rollout_length`",
    "sample_batch_size": "`train.rollout_length`",
    "num_envs_per_worker": "`train.num_envs`",
    "num_envs_per_env_runner": "`train.num_envs`",
    "num_workers": "`train.num_env_runners`",
    "num_rollout_workers": "`train.num_env_runners`",
    "num_gpus": "the option --gpus-per-run",
    "lambda_": "`train.lambda`",
    "lr_schedule": "`train.lr: {linear: [start, end]}`",
    "entropy_coeff_schedule": "`train.entropy_coeff: {linear: [start, end]}`",
    "observation_filter": "`train.normalize_obs`",
    "env": "an entry of `envs`",
    "env_config": "an environment's `args`",
    "horizon": "the wrapper `TimeLimit` on an environment",
    "evaluation_duration": "`test.episodes`",
    "evaluation_num_episodes": "`test.episodes`",
    "num_samples": "`search.trials`",
    "timesteps_total": "`steps`",
    "num_env_steps_sampled_lifetime": "`steps`",
}
EXPERIMENT = (
    "This is an RLlib experiment file, not a space. Its `env` goes in `envs`, with `env_config` as `args`; `run` is "
    "`train.algorithm`; `stop.timesteps_total` is `steps`; `config` goes in `train`; and `config.model` becomes an "
    "entry of `archs`, such as {core: lstm}, or {engine: rllib, core: rllib, rllib_model: {...}} for RLlib's own."
)


def is_experiment(document: Mapping[str, Any]) -> bool:
    """RLlib's files hold experiments by name, and people also save one on its own."""
    experiments = [document, *(value for value in document.values() if isinstance(value, dict))]
    is_space = "envs" in document or "archs" in document
    return not is_space and any(len(each.keys() & {"run", "env", "config", "stop"}) > 1 for each in experiments)
