"""What the rllib engine supports. Does not import Ray or TensorFlow."""

import os
import secrets
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from archs.options import Settings
from archs.references import CODE_ROOT_VARIABLE, code_root, suggest
from sweeps.engines.engine import Engine, Objection, Samples
from sweeps.engines.rllib import vocabulary
from sweeps.engines.rllib.stock import STOCK_CORE
from sweeps.spec import RunConfig, Schedule, TrainConfig

_INITIALIZED = ["fcnet_weights", "fcnet_bias", "conv_kernel", "conv_bias", "post_fcnet_weights", "post_fcnet_bias"]
_INITIALIZED += ["conv_transpose_kernel", "conv_transpose_bias", "lstm_weights", "lstm_bias"]
# Only RLlib's new API stack, which has no TensorFlow, reads these.
UNREAD_MODEL_KEYS = (
    *(f"{part}_initializer{suffix}" for part in _INITIALIZED for suffix in ("", "_config")),
    *("encoder_latent_dim", "always_check_shapes", "log_std_clip_param"),
)
_ATTENTION = ["num_transformer_units", "dim", "num_heads", "head_dim", "memory_inference", "memory_training"]
_ATTENTION += ["position_wise_mlp_dim", "init_gru_gate_bias", "use_n_prev_actions", "use_n_prev_rewards"]
ATTENTION_MEMORY = 50  # RLlib's default
MODEL_KEYS = (
    *("fcnet_hiddens", "fcnet_activation", "conv_filters", "conv_activation", "post_fcnet_hiddens"),
    *("post_fcnet_activation", "free_log_std", "no_final_linear", "vf_share_layers", "max_seq_len"),
    *("use_lstm", "lstm_cell_size", "lstm_use_prev_action", "lstm_use_prev_reward"),
    *("use_attention", *(f"attention_{key}" for key in _ATTENTION)),
    *("framestack", "dim", "grayscale", "zero_mean", "custom_model", "custom_model_config", "custom_action_dist"),
)
_RENAMED_MODEL_KEYS = {
    "custom_options": "custom_model_config",
    "lstm_use_prev_action_reward": "lstm_use_prev_action and lstm_use_prev_reward",
}
_FUSED_ONLY = (
    "vf_change_clip",
    "weight_decay",
    "adam_epsilon",
    "normalize_obs",
    "normalize_reward",
    "precision",
    "minibatch_sequences",
    "log_discounted_return",
)
_PASSED_THROUGH = ("kl_coeff", "kl_target")
_NOT_READ_BY = {
    "ppo": (),
    "appo": ("lambda_", "vf_clip_param"),
    "impala": ("lambda_", "vf_clip_param", "clip_param", "kl_coeff", "kl_target"),
}
_OURS_ONLY = (
    "encoder",
    "post_fcnet_hiddens",
    "head_hiddens",
    "image_max",
    "orthogonal_gain",
    "policy_gain",
    "fcnet_last_activation",
    "core_activation",
    "initializers",
)
# These decide what a policy sees and does, or how many CPUs a run takes, which evaluation and scheduling must know.
_MANAGED = {
    **dict.fromkeys(("env", "env_config", "observation_space", "action_space"), "Describe it under envs."),
    **dict.fromkeys(("num_env_runners", "num_workers"), "Set train.num_env_runners."),
    **dict.fromkeys(("framework", "framework_str"), "The engine always runs TensorFlow's graph mode."),
    **dict.fromkeys(("num_gpus", "num_gpus_per_env_runner"), "The engine runs on CPUs."),
    **dict.fromkeys(("normalize_actions", "clip_actions"), "Actions are always scaled and clipped to their bounds."),
    **dict.fromkeys(("observation_filter", "clip_rewards"), "Evaluation would not apply it. Use a wrapper."),
    **dict.fromkeys(("enable_rl_module_and_learner", "enable_env_runner_and_connector_v2"), "It has no TensorFlow."),
    **dict.fromkeys(("_disable_action_flattening", "_disable_preprocessor_api"), "Evaluation relies on its value."),
    "num_envs_per_env_runner": "Set train.num_envs.",
    "model": "Use rllib_model.",
    "seed": "Every run has its own seed.",
}
# A key of rllib_config, and the train key that it would override.
_OVERRIDES = {
    **{key: key for key in ("lr", "gamma", "lambda_", "clip_param", "entropy_coeff", "vf_loss_coeff")},
    **{key: key for key in ("vf_clip_param", "grad_clip", "num_epochs", "kl_coeff", "kl_target")},
    "lambda": "lambda_",
    "lr_schedule": "lr",
    "entropy_coeff_schedule": "entropy_coeff",
    "minibatch_size": "num_minibatches",
    "train_batch_size": "rollout_length",
    "rollout_fragment_length": "rollout_length",
}
_VARIABLES = {
    "KERAS_BACKEND": "tensorflow",
    "TF_USE_LEGACY_KERAS": "1",
    "CUDA_VISIBLE_DEVICES": "",
    "TF_NUM_INTRAOP_THREADS": "1",
    "TF_NUM_INTEROP_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # keeps Ray on loopback
    "RAY_ENABLE_AUTO_CONNECT": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
}


class RLlibEngine(Engine):
    trainer = "sweeps.engines.rllib.trainer"
    timed_run = "sweeps.engines.rllib.timing:TimedRLlibRun"
    process_bytes = 1536 * 2**20
    uses_device = normalizes = False
    step_seconds = 1e-3
    run_seconds = 20

    def samplers(self, config: RunConfig) -> int:
        return config.train.num_env_runners

    def states_kept(self, train: TrainConfig) -> int:
        return train.batch_steps  # one at every step

    def refusals(self, configs: Iterable[RunConfig]) -> Iterable[Objection]:
        first_of_each_key: dict[str, str] = {}
        for config in configs:
            for key, message in problems(config):
                first_of_each_key.setdefault(key, message)
        return first_of_each_key.items()

    def doubts(self, configs: Iterable[RunConfig]) -> Iterator[Objection]:
        for stock in (config.rllib_model for config in configs):
            used = stock.get("attention_memory_inference", ATTENTION_MEMORY)
            if stock.get("use_attention") and stock.get("attention_memory_training", used) != used:
                message = f"RLlib never reads this, and would use a memory of {used}. Set attention_memory_inference."
                yield "rllib_model.attention_memory_training", message

    def reserved_keys(self, samples: Samples) -> set[str]:
        keys = {*_FUSED_ONLY, *(path[1] for path in samples if path == ("rllib_model", "max_seq_len"))}
        keys.update(key for each in samples.get(("train", "algorithm"), ()) for key in _NOT_READ_BY.get(each, ()))
        keys.update(_OVERRIDES.get(str(path[2]), "") for path in samples if path[:2] == ("train", "rllib_config"))
        return {str(key).rstrip("_") for key in keys} | ({"lr_decay"} if "lr" in keys else set())

    def environment(self) -> dict[str, str]:
        """Without the variables that tie this process to the sweep's own Ray.

        The Ray that holds env runners gets a token of its own, or it would write one into the user's home folder.
        """
        kept = {key: value for key, value in os.environ.items() if not key.startswith("RAY_") or key == "RAY_TMPDIR"}
        own = {CODE_ROOT_VARIABLE: str(code_root()), "RAY_AUTH_TOKEN": secrets.token_hex(32)}
        return {"TF_CPP_MIN_LOG_LEVEL": "3", **kept, **_VARIABLES, **own}

    def translate_key(self, key: str, word: str) -> str | None:
        return f"RLlib's `{key}` is {vocabulary.KEYS[word]} here." if word in vocabulary.KEYS else None

    def translate_file(self, document: Mapping[str, Any]) -> str | None:
        return vocabulary.EXPERIMENT if vocabulary.is_experiment(document) else None


def problems(config: RunConfig) -> list[Objection]:
    """A dotted key and a message for each setting that this engine must refuse."""
    found = [*_train_problems(config), *_pass_through_problems(config)]
    for key in ("carry_state", "reset_state", "reset_history"):
        if not getattr(config.model, key):
            found.append((f"model.{key}", f"The rllib engine cannot honour {key}: false. Use engine: fused."))
    if config.init_from:
        found.append(("init_from", "The rllib engine cannot start from a saved policy. Use engine: fused."))
    if config.core == STOCK_CORE:
        found += [*_rllib_model_problems(config.rllib_model), *_stock_problems(config)]
    elif config.rllib_model:
        found.append(("rllib_model", f"rllib_model needs core: rllib; the core '{config.core}' would ignore it."))
    return found


def _is_changed(settings: Settings, key: str) -> bool:
    return getattr(settings, key) != type(settings).model_fields[key].default


def _train_problems(config: RunConfig) -> Iterator[Objection]:
    train = config.train
    for key in _FUSED_ONLY:
        if _is_changed(train, key):
            yield f"train.{key}", f"The rllib engine cannot honour {key}. Remove it, or use engine: fused."
    for key in _PASSED_THROUGH:
        if _is_changed(train, key):
            yield f"train.{key}", f"Under the rllib engine, set {key} in train.rllib_config."
    for key in _NOT_READ_BY[train.algorithm]:
        if _is_changed(train, key):
            name = key.rstrip("_")
            yield f"train.{name}", f"RLlib's {train.algorithm} has no {name}. Set it only for the archs that use ppo."
    for key in ("clip_param", "vf_loss_coeff"):
        if isinstance(getattr(train, key), Schedule):
            yield f"train.{key}", f"The rllib engine cannot schedule {key}. Give a number, or use engine: fused."
    if train.normalize_advantages not in ("batch", "batch" if train.algorithm == "ppo" else "none"):
        how = "once per batch" if train.algorithm == "ppo" else "nowhere"
        yield "train.normalize_advantages", f"RLlib's {train.algorithm} standardises advantages {how}. Remove the key."
    # RLlib cuts minibatches by step count, and gives a sequence that is cut in two the wrong memory.
    for key in ("num_minibatches", "num_env_runners"):
        count, is_overridden = getattr(train, key), key == "num_minibatches" and "minibatch_size" in train.rllib_config
        if count and train.num_envs % count and not is_overridden:
            yield f"train.{key}", f"Under the rllib engine, {key} {count} must divide num_envs {train.num_envs}."
    if train.num_env_runners and config.env.workers:
        yield "train.num_env_runners", "Use either num_env_runners or the environment's workers, not both."


def _pass_through_problems(config: RunConfig) -> Iterator[Objection]:
    for key in config.train.rllib_config:
        if key in _MANAGED:
            yield f"train.rllib_config.{key}", f"rllib_config cannot set {key}. {_MANAGED[key]}"
        elif key in _OVERRIDES and _is_changed(config.train, _OVERRIDES[key]):
            ours = _OVERRIDES[key].rstrip("_")
            yield f"train.rllib_config.{key}", f"rllib_config.{key} would override train.{ours}. Set only one of them."


def _rllib_model_problems(stock: dict[str, Any]) -> Iterator[Objection]:
    for key in stock:
        wrapper = key.partition("_")[0]
        if key in UNREAD_MODEL_KEYS:
            yield f"rllib_model.{key}", f"RLlib's TensorFlow models never read {key}. Remove it."
        elif key in _RENAMED_MODEL_KEYS:
            yield f"rllib_model.{key}", f"RLlib has renamed {key}. Use {_RENAMED_MODEL_KEYS[key]}."
        elif key not in MODEL_KEYS:
            yield f"rllib_model.{key}", f"RLlib's models have no key '{key}'.{suggest(key, MODEL_KEYS)}"
        elif wrapper in ("lstm", "attention") and not (stock.get(f"use_{wrapper}") or stock.get("custom_model")):
            yield f"rllib_model.{key}", f"RLlib reads {key} only with use_{wrapper}: true."
    if stock.get("use_lstm") and stock.get("use_attention"):
        yield "rllib_model.use_attention", "Choose one of use_lstm and use_attention."


def _stock_problems(config: RunConfig) -> Iterator[Objection]:
    model, stock = config.model, config.rllib_model
    for key in _OURS_ONLY:
        if _is_changed(model, key):
            yield f"model.{key}", f"RLlib's models have no such {key}. Set it only for the other archs."
    if isinstance(model.conv_filters, str) and "conv_filters" not in stock:
        yield "model.conv_filters", "RLlib's models have no presets. List the filters in rllib_model.conv_filters."
    if "max_seq_len" in stock and _is_changed(config.train, "max_seq_len"):
        yield "rllib_model.max_seq_len", "It would override train.max_seq_len. Set only one of them."
    if stock.get("custom_model"):
        return
    if config.env.action_mask:
        yield "env.action_mask", "RLlib's stock models cannot mask actions. Use one of our cores, or a custom_model."
    if not model.vf_share_layers and (stock.get("use_lstm") or stock.get("use_attention")):
        yield "model.vf_share_layers", "RLlib's stock memory models always share their layers with the critic."
    for key in ("prev_actions", "prev_rewards"):
        if getattr(model, key) > bool(stock.get("use_lstm")) and not stock.get("use_attention"):
            yield f"model.{key}", f"RLlib's stock LSTM takes {key} of at most 1, and its memoryless model none."
