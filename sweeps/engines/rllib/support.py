"""What the rllib engine cannot honour. Does not import Ray or TensorFlow."""

from sweeps.spec import RunConfig

STOCK_CORE = "rllib"


def problems(config: RunConfig) -> list[tuple[str, str]]:
    """A dotted key and a message for each setting that this engine must refuse."""
    found = []
    for key in ("carry_state", "reset_state"):
        if not getattr(config.model, key):
            found.append((f"model.{key}", f"The rllib engine cannot honour {key}: false. Use engine: fused."))
    return found


def warnings(config: RunConfig) -> list[str]:
    if "attention_memory_training" in config.rllib_model:
        return ["RLlib never reads attention_memory_training, so it changes nothing. Set attention_memory_inference."]
    return []
