"""Shortcuts for TensorFlow on a CPU, and the one switch that picks them.

A shortcut is a second implementation of one piece of the plain network. It has the same weights and the same state, and
gives the same outputs and gradients up to rounding. `benchmarks/shortcuts.py` measures what each one gains.
"""

from archs.backend import Target
from archs.cores.gru import GRU
from archs.cores.lstm import LSTM
from archs.cores.transformer import GTrXL, TrXL, TrXLI
from archs.cpu.convolution import PatchEncoder
from archs.cpu.gru import FastGRU
from archs.cpu.heads import JointHeadsNetwork
from archs.cpu.lstm import FastLSTM
from archs.cpu.microbatches import microbatch_size
from archs.cpu.symbols import SymbolTower
from archs.cpu.transformer import FastGTrXL, FastTrXL, FastTrXLI
from archs.network import Network, Substitutes, Tower
from archs.spec import NetworkSpec
from archs.vision import ImageEncoder

SHORTCUTS: dict[str, Substitutes] = {
    "lstm_gradient": {LSTM: FastLSTM},
    "gru_gradient": {GRU: FastGRU},
    "banded_attention": {TrXL: FastTrXL, TrXLI: FastTrXLI, GTrXL: FastGTrXL},
    "symbol_table": {Tower: SymbolTower},
    "joint_heads": {Network: JointHeadsNetwork},
    "patch_convolution": {ImageEncoder: PatchEncoder},
    "microbatches": {},  # changes no class; see `sequences_at_once`
}


def shortcuts_for(target: Target, plain: bool) -> frozenset[str]:
    return frozenset(SHORTCUTS if target == "cpu" and not plain else ())


def build_network(spec: NetworkSpec, shortcuts: frozenset[str]) -> Network:
    substitutes = {plain: fast for name in shortcuts for plain, fast in SHORTCUTS[name].items()}
    return substitutes.get(Network, Network)(spec, substitutes)


def sequences_at_once(network: Network, minibatch: int, shortcuts: frozenset[str]) -> int:
    """Over how many of a minibatch's sequences to take one gradient."""
    return microbatch_size(network, minibatch) if "microbatches" in shortcuts else minibatch
