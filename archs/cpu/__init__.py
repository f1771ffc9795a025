"""Shortcuts for TensorFlow on a CPU, and the one switch that picks them.

A shortcut is a second implementation of one piece of the plain network. It has the same weights and the same state, and
gives the same outputs and gradients up to rounding. `shortcuts.py` lists them. It needs TensorFlow, and this file not.
"""

from typing import NamedTuple

from archs.cpu.microbatches import microbatch_size
from archs.network import Network, Substitutes
from archs.spec import NetworkSpec


class Runtime(NamedTuple):
    backend: str
    is_gpu: bool


def shortcuts_for(runtime: Runtime, plain: bool) -> frozenset[str]:
    return frozenset(_table() if runtime == Runtime("tensorflow", is_gpu=False) and not plain else ())


def build_network(spec: NetworkSpec, shortcuts: frozenset[str]) -> Network:
    substitutes = {plain: fast for name in shortcuts for plain, fast in _table()[name].items()}
    return Network(spec, substitutes)


def sequences_at_once(network: Network, minibatch: int, shortcuts: frozenset[str]) -> int:
    """Over how many of a minibatch's sequences to take one gradient."""
    return microbatch_size(network, minibatch) if "microbatches" in shortcuts else minibatch


def shortcuts_in(network: Network, minibatch: int, shortcuts: frozenset[str]) -> list[str]:
    """Those of `shortcuts` that found something to replace in this network."""
    tower = network.towers[0]
    parts = [tower.core, *tower.vision, *([] if getattr(tower, "symbols", None) is None else [tower])]
    used = {name for name in shortcuts if any(type(part) in _table()[name].values() for part in parts)}
    return sorted(used | ({"microbatches"} if sequences_at_once(network, minibatch, shortcuts) < minibatch else set()))


def _table() -> dict[str, Substitutes]:
    from archs.cpu.shortcuts import SHORTCUTS

    return SHORTCUTS
