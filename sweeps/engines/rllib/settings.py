"""A run's settings in RLlib's words."""

import math
from typing import Any

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

from archs.interface import Interface
from archs.references import suggest
from sweeps.engines.rllib.algorithms import ALGORITHMS
from sweeps.engines.rllib.env import SamplerEnvs, view_for
from sweeps.engines.rllib.spaces import action_space
from sweeps.engines.rllib.stock import STOCK_CORE
from sweeps.spec import RunConfig, RunSpec, Schedule

ONE_THREAD = {"intra_op_parallelism_threads": 1, "inter_op_parallelism_threads": 1}
NO_CLIP = 1e30


def algorithm_config(spec: RunSpec, interface: Interface, model: dict[str, Any]) -> AlgorithmConfig:
    run, train = spec.config, spec.config.train
    algorithm = ALGORITHMS[train.algorithm]
    config = algorithm.get_default_config()
    config.algo_class = algorithm
    config.api_stack(enable_rl_module_and_learner=False, enable_env_runner_and_connector_v2=False)
    threads = {**config.tf_session_args, **ONE_THREAD}
    config.framework("tf", tf_session_args=threads, local_tf_session_args=ONE_THREAD)
    config.resources(num_gpus=0)
    config.debugging(seed=spec.seed % (2**31 - 2**20), log_level="WARN", log_sys_usage=False)
    config.environment(
        SamplerEnvs,
        env_config={"spec": spec},
        observation_space=view_for(run, interface).space,
        action_space=action_space(interface),
        normalize_actions=False,
        clip_actions=False,
        clip_rewards=False,
        disable_env_checking=True,
        is_atari=False,
    )
    config.env_runners(
        num_env_runners=train.num_env_runners,
        num_envs_per_env_runner=train.num_envs // max(train.num_env_runners, 1),
        rollout_fragment_length=train.rollout_length,
        sample_timeout_s=None,
    )
    config.fault_tolerance(restart_failed_env_runners=False)
    config.reporting(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=1)
    config.experimental(_disable_preprocessor_api=run.core != STOCK_CORE)
    config.training(model={"max_seq_len": train.max_seq_len, **model})
    config.update_from_dict(_learning(run))
    for key in train.rllib_config:
        if not hasattr(config, config._translate_special_keys(key)):
            raise ValueError(f"rllib_config: RLlib's {train.algorithm} has no key '{key}'.{suggest(key, vars(config))}")
    penalizes_kl = train.rllib_config.get("kl_coeff", train.kl_coeff) != 0
    return config.update_from_dict({"use_kl_loss": penalizes_kl, **train.rllib_config})


def stock_model(run: RunConfig, interface: Interface) -> dict[str, Any]:
    """The `model` block, so that a stock model is as wide as ours unless `rllib_model` says otherwise."""
    model = run.model.model_dump(mode="json")
    shared = ("fcnet_hiddens", "fcnet_activation", "conv_filters", "conv_activation", "vf_share_layers")
    stock = {
        **{key: model[key] for key in shared if model[key] is not None},
        "lstm_use_prev_action": bool(run.model.prev_actions),
        "lstm_use_prev_reward": bool(run.model.prev_rewards),
        "attention_use_n_prev_actions": run.model.prev_actions,
        "attention_use_n_prev_rewards": run.model.prev_rewards,
        **run.rllib_model,
    }
    sees_actions = stock["lstm_use_prev_action"] or stock["attention_use_n_prev_actions"]
    if sees_actions and interface.choice_sizes and interface.continuous_size:
        raise ValueError("RLlib's models cannot take previous actions that mix choices and continuous values.")
    return stock


def _learning(run: RunConfig) -> dict[str, Any]:
    train = run.train
    settings: dict[str, Any] = {
        "gamma": train.gamma,
        "vf_loss_coeff": train.vf_loss_coeff,
        "num_epochs": train.num_epochs,
        "train_batch_size": train.batch_steps,
        "minibatch_size": train.batch_steps // train.num_minibatches,
        "clip_param": train.clip_param,
        "kl_coeff": train.kl_coeff,
        "kl_target": train.kl_target,
    }
    for key in ("lr", "entropy_coeff"):
        value = train.setting(key)
        if isinstance(value, Schedule):
            start, end = value.linear
            settings |= {key: start, f"{key}_schedule": [[0, start], [value.over or run.steps, end]]}
        else:
            settings[key] = value
    if train.algorithm == "ppo":
        clips = {"grad_clip": train.grad_clip, "vf_clip_param": train.vf_clip_param or math.inf}
        return settings | clips | {"lambda_": train.lambda_}
    return settings | {
        "grad_clip": train.grad_clip or NO_CLIP,
        "_tf_policy_handles_more_than_one_loss": False,  # or it clips each tensor's norm instead of the global one
        "simple_optimizer": True,
        "learner_queue_timeout": 1,
        "timeout_s_sampler_manager": 0.05,  # or it spins while waiting for env runners
    }
