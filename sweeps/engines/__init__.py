"""Engines train one RunSpec. Importing this package does not load a backend."""

from collections.abc import Sequence
from importlib import import_module

from sweeps.engines.engine import Engine, StockCore
from sweeps.engines.fused_support import FusedEngine
from sweeps.engines.protocol import Pack, Trainer
from sweeps.engines.rllib.stock import STOCK_CORE, StockModels
from sweeps.engines.rllib.support import RLlibEngine
from sweeps.spec import RunSpec

# Variables for a process that trains. Each call of a program allocates its buffers anew, and by default glibc hands
# them back to the system, to be faulted in again page by page.
KEEP_FREED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 * 2**20), "MALLOC_TRIM_THRESHOLD_": str(256 * 2**20)}
ENGINES: dict[str, Engine] = {"fused": FusedEngine(), "rllib": RLlibEngine()}
STOCK_CORES: dict[str, StockCore] = {STOCK_CORE: StockModels()}


def start(spec: RunSpec, checkpoint: bytes | None = None) -> Trainer:
    """A trainer at the start of the run, or where `checkpoint` was taken."""
    return import_module(ENGINES[spec.config.engine].trainer).start(spec, checkpoint)


def pack(runs: Sequence[Trainer], size: int) -> Pack:
    """A pack with `size` places, of trainers that have the same shape."""
    return import_module(ENGINES[runs[0].spec.config.engine].trainer).pack(runs, size)
