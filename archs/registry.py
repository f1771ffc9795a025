"""The cores by name. Importing this does not load TensorFlow."""

from importlib import import_module
from typing import TYPE_CHECKING

from archs.references import resolve, suggest

if TYPE_CHECKING:
    from archs.core import Core

CORES = {
    "none": "none:NoMemory",
    "lstm": "lstm:LSTM",
    "gru": "gru:GRU",
    "trxl": "transformer:TrXL",
    "trxl_i": "transformer:TrXLI",
    "gtrxl": "transformer:GTrXL",
    "frame_stack": "frame_stack:FrameStack",
    "lru": "lru:LRU",
    "mingru": "mingru:MinGRU",
    "ffm": "ffm:FFM",
    "linear_attention": "linear_attention:LinearAttention",
    "s5": "s5:S5",
    "slstm": "slstm:SLSTM",
    "mlstm": "mlstm:MLSTM",
    "lmu": "lmu:LMU",
    "mamba2": "mamba2:Mamba2",
    "gated_deltanet": "gated_deltanet:GatedDeltaNet",
}
CORE_NAMES = tuple(CORES)


def core_class(name: str) -> "type[Core]":
    """A built-in core, or the user's own as `file.py:Class` or `module:Class`."""
    if name in CORES:
        module, _, class_name = CORES[name].partition(":")
        return getattr(import_module(f"archs.cores.{module}"), class_name)
    if ":" not in name:
        raise ValueError(f"Unknown core '{name}'.{suggest(name, CORES) or ' Known: ' + ', '.join(CORES) + '.'}")
    found = resolve(name)
    if not (isinstance(found, type) and issubclass(found, import_module("archs.core").Core)):
        raise ValueError(f"'{name}' is not a subclass of archs.Core.")
    return found
