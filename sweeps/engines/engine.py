"""What an engine supports and what it costs: all that the rest of the code may know about one before it trains."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from sweeps.spec import RunConfig, TrainConfig

if TYPE_CHECKING:
    from archs.interface import Interface

KeyPath = tuple[str | int, ...]
Samples = Mapping[KeyPath, tuple[Any, ...]]  # the values that each of a cell's keys can take
Objection = tuple[str, str]  # a dotted key, and what is wrong with it


class Engine(ABC):
    trainer: str  # the module whose `start` makes a Trainer. Importing it may load a backend
    timed_run: str  # the class that `memsweep throughput` times, as `module:Class`
    process_bytes: int  # of a process that trains or samples, before any run
    uses_device: bool  # it honours --backend, --plain, GPUs and packs
    normalizes: bool  # it honours `normalize_obs` and `normalize_reward`
    step_seconds: float  # what it adds to each step, besides the network's arithmetic
    run_seconds: float  # what each run costs to start

    @abstractmethod
    def samplers(self, config: RunConfig) -> int:
        """How many further processes a run needs, each with a CPU and `process_bytes` of its own."""

    @abstractmethod
    def states_kept(self, train: TrainConfig) -> int:
        """How many of the core's states it records in one rollout."""

    def refused_keys(self, samples: Samples, arch: str) -> Iterable[tuple[KeyPath, str]]:
        """What it cannot honour, as far as a cell's own keys show, each with a message."""
        return ()

    def refusals(self, configs: Iterable[RunConfig]) -> Iterable[Objection]:
        """What it cannot honour in any of these runs."""
        return ()

    def doubts(self, configs: Iterable[RunConfig]) -> Iterable[Objection]:
        """What it would accept, but not do as the user means."""
        return ()

    def reserved_keys(self, samples: Samples) -> set[str]:
        """The `train` keys that must keep their defaults in this cell, whatever the preset would choose."""
        return set()

    def environment(self) -> dict[str, str]:
        """The variables of a process that loads its library."""
        return dict(os.environ)

    def translate_key(self, key: str, word: str) -> str | None:
        """A sentence that gives our name for a key of its library. `word` is the key in lower case."""
        return None

    def translate_file(self, document: Mapping[str, Any]) -> str | None:
        """How to rewrite this as a space, if it is a file of its library."""
        return None


class StockCore(ABC):
    """A value of `core` that stands for the models of an engine's own library, which only a run can build."""

    block: str  # the key of an architecture, and of its RunConfig, that sets the model up

    @abstractmethod
    def sizes(self, config: RunConfig, interface: "Interface") -> dict[str, int]:
        """A rough `archs.sizes.Sizes`."""

    @abstractmethod
    def has_memory(self, options: Mapping[str, Any]) -> bool:
        """`options` are the keys of `block`."""

    @abstractmethod
    def idle_keys(self, config: RunConfig) -> dict[KeyPath, str]:
        """The keys of `block` that this run never reads, each with the reason."""

    @abstractmethod
    def twin(self, config: RunConfig, interface: "Interface") -> RunConfig | None:
        """The same workload on a stock model of the same sizes, if there is one.

        `core_options` must hold every default.
        """
