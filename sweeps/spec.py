"""A run as frozen plain data."""

import hashlib
import json
from functools import cached_property
from itertools import product
from operator import not_
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from archs.options import ModelOptions, Settings, Unset

if TYPE_CHECKING:
    from archs.interface import Interface
    from archs.spec import NetworkSpec

Fraction = Annotated[float, Field(ge=0, le=1)]


class Schedule(Settings):
    """A value that moves in a straight line over `over` steps, or over the whole run, and then stays."""

    linear: tuple[NonNegativeFloat, NonNegativeFloat]
    over: PositiveInt | None = None


def value_at(setting: float | Schedule, steps_done: int, run_steps: int) -> float:
    if not isinstance(setting, Schedule):
        return setting
    start, end = setting.linear
    return start + (end - start) * min(steps_done / (setting.over or run_steps), 1.0)


# These enter the compiled program as numbers, so changing them compiles nothing.
SCALAR_KEYS = (
    "lr",
    "gamma",
    "lambda_",
    "clip_param",
    "entropy_coeff",
    "vf_loss_coeff",
    "vf_clip_param",
    "vf_change_clip",
    "kl_target",
    "grad_clip",
    "weight_decay",
    "adam_epsilon",
    "reward_scale",
)


class TrainConfig(Settings):
    algorithm: Literal["ppo", "impala", "appo"] = Field("ppo", description="`impala` and `appo` need `engine: rllib`")
    lr: PositiveFloat | Schedule = Field(1e-3, description="Adam's learning rate")
    lr_decay: bool = Field(False, description="A fixed `lr` falls in a straight line to 0 over the run")
    gamma: Fraction = Field(0.99, description="Discount")
    lambda_: Fraction = Field(0.95, alias="lambda", description="Lambda of generalised advantage estimation")
    clip_param: PositiveFloat | Schedule = Field(0.2, description="PPO's clip on the probability ratio")
    entropy_coeff: NonNegativeFloat | Schedule = Field(0.01, description="Weight of the entropy bonus")
    vf_loss_coeff: NonNegativeFloat | Schedule = Field(0.5, description="Weight of the mean squared value error")
    vf_clip_param: PositiveFloat | None = Field(None, description="Cap on each squared value error, as in RLlib")
    vf_change_clip: PositiveFloat | None = Field(
        None, description="Take the worse of the value's error and that of the old value moved at most this far"
    )
    kl_coeff: NonNegativeFloat = Field(0.0, description="Initial weight of RLlib's adaptive KL penalty")
    kl_target: PositiveFloat = Field(0.01, description="The KL divergence per rollout that `kl_coeff` adapts to")
    grad_clip: PositiveFloat | None = Field(0.5, description="Cap on the gradient's global norm")
    weight_decay: NonNegativeFloat = Field(0.0, description="Decoupled weight decay, as in AdamW")
    adam_epsilon: PositiveFloat = Field(1e-8, description="Added to Adam's denominator")
    num_epochs: PositiveInt = Field(4, description="Passes over each rollout")
    num_minibatches: PositiveInt = Field(4, description="Updates per pass")
    minibatch_sequences: Unset[PositiveInt] = Field(
        None, description="A minibatch's size, in place of `num_minibatches`. A pass skips the sequences left over"
    )
    num_envs: PositiveInt = Field(32, description="Copies of the environment, in all")
    rollout_length: PositiveInt = Field(64, description="Steps per copy between updates")
    max_seq_len: PositiveInt = Field(32, description="Steps that a gradient flows back through")
    normalize_advantages: Literal["batch", "minibatch", "none"] = Field("batch", description="Where to standardise")
    normalize_obs: bool = Field(False, description="Standardise Box observations, images aside, by running moments")
    normalize_reward: bool = Field(False, description="Divide rewards by the discounted return's running deviation")
    reward_scale: PositiveFloat = Field(1.0, description="Multiplies training rewards; scores stay raw")
    bootstrap_truncated: bool = Field(True, description="Bootstrap from the final observation at a time limit")
    log_discounted_return: bool = Field(False, exclude_if=not_, description="Record `discounted_return` in the curves")
    precision: Literal["float32", "bfloat16"] = Field("float32", description="Number format of matrix products")
    num_env_runners: int = Field(0, ge=0, description="RLlib's parallel samplers, one CPU each")
    rllib_config: dict[str, Any] = Field({}, description="Passed through to RLlib's algorithm config")

    @property
    def batch_steps(self) -> int:
        return self.num_envs * self.rollout_length

    @property
    def sequences(self) -> int:
        """Of a rollout."""
        return self.batch_steps // self.max_seq_len

    @property
    def minibatches(self) -> tuple[int, int]:
        """How many a pass makes, and the sequences of each."""
        size = self.minibatch_sequences or self.sequences // self.num_minibatches
        return self.sequences // size, size

    def setting(self, key: str) -> float | Schedule | None:
        """One of `SCALAR_KEYS`, as training should use it."""
        if key == "lr" and self.lr_decay and not isinstance(self.lr, Schedule):
            return Schedule(linear=(self.lr, 0))
        return getattr(self, key)

    @model_validator(mode="after")
    def _sequences_fit(self) -> "TrainConfig":
        if self.rollout_length % self.max_seq_len:
            raise ValueError(f"max_seq_len {self.max_seq_len} must divide rollout_length {self.rollout_length}")
        sequences = f"the {self.sequences} sequences of a rollout (num_envs x rollout_length / max_seq_len)"
        if self.minibatch_sequences is None and self.sequences % self.num_minibatches:
            raise ValueError(f"num_minibatches {self.num_minibatches} must divide {sequences}")
        if (self.minibatch_sequences or 0) > self.sequences:
            raise ValueError(f"minibatch_sequences {self.minibatch_sequences} must not exceed {sequences}")
        return self


class WrapperConfig(Settings):
    id: str
    args: dict[str, Any] = {}


class EnvConfig(Settings):
    id: str = Field(description="A built-in task, a Gymnasium id, or `file.py:factory` or `module:factory`")
    args: dict[str, Any] = Field({}, description="Keyword arguments of the environment")
    reset_options: dict[str, Any] = Field({}, description="The `options` of every `reset`, in training and evaluation")
    wrappers: tuple[WrapperConfig, ...] = Field((), description="Applied in order, the first innermost")
    obs_keys: tuple[str, ...] | None = Field(None, description="The fields of a Dict or Tuple observation to use")
    action_mask: str | None = Field(None, description="The observation field that marks the allowed actions")
    info_metrics: tuple[str, ...] = Field((), description="Keys of an episode's last `info` to average in evaluation")
    test_args: dict[str, Any] = Field({}, description="Changes to `args` for an extra evaluation of test runs")
    workers: int = Field(0, ge=0, description="Processes that step a slow environment, one CPU each")

    def test_changes(self) -> list[dict[str, Any]]:
        """The changes to `args` of each extra evaluation: one for every point of the grids in `test_args`."""
        return _grid_points(self.test_args) if self.test_args else []


def label_of(changes: dict[str, Any]) -> str:
    """What the `evaluations` table calls one of `test_changes`."""
    return ",".join(f"{key}={value}" for key, value in changes.items())


def _grid_points(value: Any) -> list[Any]:
    if not isinstance(value, dict):
        return [value]
    if list(value) == ["grid"]:
        return value["grid"]
    return [dict(zip(value, point, strict=True)) for point in product(*map(_grid_points, value.values()))]


class Habits(Settings):
    """What playing an environment has shown that its vectors and its evaluation must allow for."""

    ignores_seed: bool = False  # every copy plays the same series of episodes, so evaluation uses one copy
    needs_seeds: bool = False  # a reset without a seed repeats one episode, so every reset gets a seed
    has_lives: bool = False  # an episode that ends without `info["episode"]` is only one life of a game

    def __or__(self, other: "Habits") -> "Habits":
        return Habits(**{name: value or getattr(other, name) for name, value in self})


class EvaluationConfig(Settings):
    episodes: PositiveInt = Field(100, description="Fresh episodes behind each score")
    deterministic: bool = Field(False, description="Take the likeliest action instead of sampling")
    max_episode_steps: PositiveInt = Field(100_000, description="Evaluation cuts an episode off here, and says so")
    memory_length: tuple[PositiveInt, ...] = Field((), description="Other attention windows to score test runs with")
    memory_probe: bool = Field(False, description="Also score test runs with the memory wiped every 1, 2, 4, ... steps")


class RunConfig(Settings):
    engine: Literal["fused", "rllib"] = "fused"
    steps: PositiveInt
    env: EnvConfig
    core: str
    core_options: dict[str, Any] = {}
    init_from: Unset[str] = None  # a saved policy's folder
    rllib_model: dict[str, Any] = {}
    model: ModelOptions = ModelOptions()
    train: TrainConfig = TrainConfig()
    evaluation: EvaluationConfig = EvaluationConfig()

    @property
    def iterations(self) -> int:
        """A run trains on whole rollouts, so `steps` is rounded up."""
        return -(-self.steps // self.train.batch_steps)

    @property
    def cpus(self) -> int:
        return 1 + self.env.workers + self.train.num_env_runners

    def network(self, interface: "Interface") -> "NetworkSpec":
        from archs.spec import NetworkSpec

        return NetworkSpec(
            interface=interface,
            core=self.core,
            core_options=self.core_options,
            model=self.model,
            max_seq_len=self.train.max_seq_len,
            normalize_obs=self.train.normalize_obs,
            precision=self.train.precision,
        )

    def shape_key(self) -> str:
        """Equal for runs that can share a compiled program."""
        numbers = {*SCALAR_KEYS, "lr_decay"}
        shape = self.model_dump(
            mode="json", exclude={"steps": True, "init_from": True, "evaluation": True, "train": numbers}
        )
        return json.dumps(shape, sort_keys=True)

    def resolved(self) -> dict[str, Any]:
        return self.model_dump(mode="json", by_alias=True)

    def identity(self) -> dict[str, Any]:
        """What differs from the defaults, so that a later release's new option changes no id."""
        return self.model_dump(mode="json", by_alias=True, exclude_defaults=True)


class RunSpec(Settings):
    arch: str
    env: str
    phase: Literal["screen", "search", "test"]
    trial: int
    seed: int = Field(ge=0, lt=2**31)
    config: RunConfig
    repeat: int = 0  # which of its cell's independent searches it belongs to
    plain: bool = False  # no CPU shortcuts. It changes only time and rounding, so it is no part of the id
    habits: Habits = Habits()  # they follow from the environment, so they are no part of the id either

    @property
    def search(self) -> tuple[str, str, int]:
        return self.arch, self.env, self.repeat

    @cached_property
    def run_id(self) -> str:
        decisive = [self.arch, self.env, self.phase, self.trial, self.seed, self.config.identity()]
        decisive += [self.repeat] if self.repeat else []  # the first search keeps the ids of a sweep without repeats
        # The letter keeps spreadsheets from reading an id such as 695e0514 as a number.
        return "r" + hashlib.sha256(json.dumps(decisive, sort_keys=True).encode()).hexdigest()[:15]
