"""RLlib's stock models, sized like ours."""

from sweeps.engines.rllib.support import STOCK_CORE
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
    return config.model_copy(update={"engine": "rllib", "core": STOCK_CORE, "core_options": {}, "rllib_model": model})
