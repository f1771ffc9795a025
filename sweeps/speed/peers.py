"""RLlib's stock models, sized like ours."""

from typing import Any

from archs.filters import filters_for
from archs.interface import Interface
from archs.options import ModelOptions
from sweeps.engines.rllib.support import STOCK_CORE
from sweeps.envs.make import describe_env
from sweeps.spec import RunConfig


def rllib_stock(config: RunConfig) -> RunConfig | None:
    """The same workload on the stock twin of its core, if there is one. `core_options` must hold every default."""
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
    interface = describe_env(config.env).interface
    if interface.image_fields:
        if not (filters := _same_filters(interface, config.model)):
            return None
        model["conv_filters"] = filters
    return config.model_copy(update={"engine": "rllib", "core": STOCK_CORE, "core_options": {}, "rllib_model": model})


def _same_filters(interface: Interface, model: ModelOptions) -> list[Any] | None:
    """RLlib's last filter has to cover the whole map, which makes it our one dense layer. None if there is no twin."""
    shape = interface.fields[0].shape
    if len(interface.fields) > 1 or len(shape) != 3 or interface.fields[0].height_axis or len(model.fcnet_hiddens) != 1:
        return None
    height, width = shape[:2]
    filters = filters_for(model, height, width)
    for _, _, stride in filters:
        height, width = -(-height // stride), -(-width // stride)
    return [*map(list, filters), [model.fcnet_hiddens[0], [height, width], 1]]
