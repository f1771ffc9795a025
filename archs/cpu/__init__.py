"""Shortcuts for a CPU, and the one switch that picks them.

A shortcut is a second implementation of one piece of the plain network. It has the same weights and the same state, and
gives the same outputs and gradients up to rounding. `shortcuts.py` lists them.
"""

from archs import backend
from archs.cpu.microbatches import microbatch_size
from archs.cpu.shortcuts import ALSO_ON_A_GPU, SHORTCUTS
from archs.network import Network
from archs.spec import NetworkSpec


def shortcuts_for(is_gpu: bool, plain: bool) -> frozenset[str]:
    on_a_gpu = ALSO_ON_A_GPU if backend.NAME == "jax" else ()  # TensorFlow has not been measured on one
    return frozenset(() if plain else on_a_gpu if is_gpu else SHORTCUTS)


def build_network(spec: NetworkSpec, shortcuts: frozenset[str]) -> Network:
    substitutes = {plain: fast for name in shortcuts for plain, fast in SHORTCUTS[name].items()}
    return Network(spec, substitutes)


def sequences_at_once(network: Network, minibatch: int, shortcuts: frozenset[str]) -> int:
    """Over how many of a minibatch's sequences to take one gradient."""
    return microbatch_size(network, minibatch) if "microbatches" in shortcuts else minibatch


def shortcuts_in(network: Network, minibatch: int, shortcuts: frozenset[str]) -> list[str]:
    """Those of `shortcuts` that found something to replace in this network."""
    tower = network.towers[0]
    parts = [tower.core, *tower.vision, *([] if getattr(tower, "symbols", None) is None else [tower])]
    used = {name for name in shortcuts if any(type(part) in SHORTCUTS[name].values() for part in parts)}
    return sorted(used | ({"microbatches"} if sequences_at_once(network, minibatch, shortcuts) < minibatch else set()))
