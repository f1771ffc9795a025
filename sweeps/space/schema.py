"""The keys of a space that are not part of a run's own config."""

from typing import Literal

from pydantic import Field, PositiveFloat, PositiveInt

from archs.options import Settings
from sweeps.spec import EvaluationConfig

Engine = Literal["fused", "rllib"]
DEFAULT_STEPS = 200_000


class PruneConfig(Settings):
    grace_steps: int = Field(50_000, ge=0)
    every_steps: PositiveInt = 10_000


class SearchConfig(Settings):
    trials: PositiveInt = 8
    seeds: PositiveInt = 1
    sampler: Literal["tpe", "random", "grid"] = "tpe"
    batch: PositiveInt = 2
    metric: str = "score"
    prune: PruneConfig | None = None


class TestConfig(EvaluationConfig):
    seeds: PositiveInt = 5


class SweepKeys(Settings):
    """Top-level keys with one value for the whole sweep."""

    name: str = "sweep"
    seed: int = Field(0, ge=0, lt=2**63)
    checkpoint_seconds: PositiveFloat = 60.0
    stall_seconds: PositiveFloat | None = 600.0
    files: tuple[str, ...] = ()


class RunKeys(Settings):
    """Keys of a run that sit outside `train` and `model`."""

    engine: Engine = "fused"
    steps: int = Field(DEFAULT_STEPS, gt=0, le=10**12)
    core: str
    params: int | None = Field(None, gt=0, le=10**9)


class EnvKeys(Settings):
    """Keys of an environment that do not change its runs."""

    name: str
    score_range: tuple[float, float] | None = None


TOP_KEYS = (*SweepKeys.model_fields, "engine", "steps", "envs", "train", "model", "archs", "search", "test", "compare")
ARCH_KEYS = ("core", "params", "engine", "train", "model", "rllib_model", "envs")
ENV_OVERRIDES = ("steps", "train", "model")
