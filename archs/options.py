"""The `model` block of a space: everything about a network but its core. Does not import TensorFlow."""

from typing import Annotated, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveInt

Activation = Literal["relu", "tanh", "elu", "gelu", "swish", "leaky_relu", "linear"]
ConvLayer = tuple[PositiveInt, PositiveInt | tuple[PositiveInt, PositiveInt], PositiveInt]
Initializer = Literal["orthogonal", "glorot_uniform", "lecun_normal", "uniform"]
T = TypeVar("T")
# Left out of a dump while it is None, so that stored configs and policies that do not use it read as they always did.
Unset = Annotated[T | None, Field(exclude_if=lambda value: value is None)]


class Settings(BaseModel):
    """Frozen settings that refuse unknown keys. Run ids leave defaults out, so a released default never changes."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, populate_by_name=True)


class ModelOptions(Settings):
    encoder: Unset[str] = Field(None, description="Your own `archs.Encoder`, as in `file.py:Class`")
    conv_filters: Literal["nature", "a3c"] | tuple[ConvLayer, ...] | None = Field(
        None, description="`[[channels, kernel, stride], ...]` or a preset; derived from the image when not given"
    )
    conv_activation: Activation | None = Field(None, description="`relu` when not given, or `elu` with `a3c`")
    image_max: float | None = Field(None, gt=0, description="Images are divided by this; their upper bound by default")
    fcnet_hiddens: tuple[PositiveInt, ...] = Field((64,), description="Dense layers before the core")
    fcnet_activation: Activation = Field("relu", description="Activation of every dense layer outside the core")
    fcnet_last_activation: Unset[Activation] = Field(None, description="Another one for the last layer before the core")
    core_activation: Unset[Activation] = Field(None, description="Applied to the core's output")
    post_fcnet_hiddens: tuple[PositiveInt, ...] = Field((), description="Dense layers after the core")
    head_hiddens: tuple[PositiveInt, ...] = Field((), description="Further layers, apart for the policy and the value")
    vf_share_layers: bool = Field(True, description="`false` gives the critic its own encoder and core")
    prev_actions: int = Field(0, ge=0, le=256, description="How many earlier actions are inputs")
    prev_rewards: int = Field(0, ge=0, le=256, description="How many earlier raw rewards are inputs")
    carry_state: bool = Field(True, description="`false` wipes the memory every `max_seq_len` steps")
    reset_state: bool = Field(True, description="`false` keeps the memory across episodes")
    reset_history: bool = Field(
        True, exclude_if=bool, description="`false` keeps the earlier actions and rewards across episodes"
    )
    orthogonal_gain: float | None = Field(
        None, gt=0, description="Start every matrix, the core's too, orthogonal with this gain, and every bias at 0"
    )
    policy_gain: float = Field(0.01, gt=0, description="Initial scale of the policy head")
    initializers: Unset[tuple[tuple[str, Initializer, NonNegativeFloat], ...]] = Field(
        None, description="`[[pattern, initializer, scale], ...]`: the start of the weights whose names match"
    )
