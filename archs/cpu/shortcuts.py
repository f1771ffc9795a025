"""Each shortcut, with the classes that it replaces. `benchmarks/shortcuts.py` measures what each one gains."""

from archs.cores.gru import GRU
from archs.cores.lstm import LSTM
from archs.cores.transformer import GTrXL, TrXL, TrXLI
from archs.cpu.convolution import PatchEncoder
from archs.cpu.gru import FastGRU
from archs.cpu.lstm import FastLSTM
from archs.cpu.symbols import SymbolTower
from archs.cpu.transformer import FastGTrXL, FastTrXL, FastTrXLI
from archs.network import Substitutes, Tower
from archs.vision import ImageEncoder

SHORTCUTS: dict[str, Substitutes] = {
    "lstm_gradient": {LSTM: FastLSTM},
    "gru_gradient": {GRU: FastGRU},
    "banded_attention": {TrXL: FastTrXL, TrXLI: FastTrXLI, GTrXL: FastGTrXL},
    "symbol_table": {Tower: SymbolTower},
    "patch_convolution": {ImageEncoder: PatchEncoder},
    "microbatches": {},  # changes no class; see `sequences_at_once`
}
# A GPU waits on each small kernel of a loop over time, and this has fewer.
ALSO_ON_A_GPU = ("lstm_gradient",)
