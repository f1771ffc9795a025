"""`core: rllib`: what can be said of RLlib's own models without building one."""

from collections.abc import Mapping
from itertools import pairwise
from math import prod
from typing import TYPE_CHECKING, Any

from archs.filters import filters_for
from archs.options import ModelOptions
from sweeps.engines.engine import KeyPath, StockCore
from sweeps.spec import RunConfig

if TYPE_CHECKING:
    from archs.interface import Interface

STOCK_CORE = "rllib"


class StockModels(StockCore):
    block = "rllib_model"

    def sizes(self, config: RunConfig, interface: "Interface") -> dict[str, int]:
        """Of the dense layers and the memory."""
        stock: dict[str, Any] = {"fcnet_hiddens": config.model.fcnet_hiddens} | config.rllib_model

        def number(key: str, default: int) -> int:
            return stock[key] if isinstance(stock.get(key), int) else default

        hidden = stock["fcnet_hiddens"] if isinstance(stock["fcnet_hiddens"], list | tuple) else ()
        widths = [interface.packed_specs[0][0][0], *(width for width in hidden if isinstance(width, int))]
        cell = number("lstm_cell_size", 256) * bool(stock.get("use_lstm"))
        dim, units = (
            number("attention_dim", 64),
            number("attention_num_transformer_units", 1) * bool(stock.get("use_attention")),
        )
        return {
            "params": sum(map(prod, pairwise(widths))) + 4 * cell * (cell + widths[-1]) + 14 * units * dim**2,
            "state": 2 * cell + units * dim,
            "is_recurrent": bool(cell),
            "activations": 2 * sum(widths)
            + 10 * cell
            + 30 * units * dim
            + 4 * sum(field.width for field in interface.image_fields),
        }

    def has_memory(self, options: Mapping[str, Any]) -> bool:
        return any(options.get(key) for key in ("use_lstm", "use_attention", "custom_model"))

    def idle_keys(self, config: RunConfig) -> dict[KeyPath, str]:
        if config.rllib_model.get("custom_model"):
            return {}
        return {(self.block, "attention_memory_training"): "RLlib never reads it"}

    def twin(self, config: RunConfig, interface: "Interface") -> RunConfig | None:
        options = config.core_options
        if config.core == "lstm" and options["layers"] == 1:
            model = {"use_lstm": True, "lstm_cell_size": options["size"]}
        elif config.core == "gtrxl" and options["gate"] == "gru":
            model = {
                "use_attention": True,
                "attention_num_transformer_units": options["layers"],
                "attention_dim": options["size"],
                "attention_num_heads": options["num_heads"],
                "attention_head_dim": options["head_dim"] or options["size"] // options["num_heads"],
                "attention_position_wise_mlp_dim": options["ff_size"] or options["size"],
                "attention_memory_inference": options["memory_length"],
            }
        else:
            return None
        if interface.image_fields:
            if not (filters := _same_filters(interface, config.model)):
                return None
            model["conv_filters"] = filters
        return config.model_copy(
            update={"engine": "rllib", "core": STOCK_CORE, "core_options": {}, "rllib_model": model}
        )


def _same_filters(interface: "Interface", model: ModelOptions) -> list[Any] | None:
    """RLlib's last filter has to cover the whole map, which makes it our one dense layer. None if there is no twin."""
    shape = interface.fields[0].shape
    if len(interface.fields) > 1 or len(shape) != 3 or interface.fields[0].height_axis or len(model.fcnet_hiddens) != 1:
        return None
    height, width = shape[:2]
    filters = filters_for(model, height, width)
    for _, _, stride in filters:
        height, width = -(-height // stride), -(-width // stride)
    return [*map(list, filters), [model.fcnet_hiddens[0], [height, width], 1]]
