"""Plain data that fully decides a network's shape. Does not import TensorFlow."""

from typing import Any, Literal

from pydantic import PositiveInt

from archs.interface import Interface
from archs.options import ModelOptions, Settings


class NetworkSpec(Settings):
    interface: Interface
    core: str
    core_options: dict[str, Any] = {}
    model: ModelOptions = ModelOptions()
    max_seq_len: PositiveInt = 32
    normalize_obs: bool = False
    precision: Literal["float32", "bfloat16"] = "float32"
