"""What an engine supports and what it costs: all that the rest of the code may know about one before it trains."""

from abc import ABC, abstractmethod

from sweeps.spec import RunConfig


class Engine(ABC):
    trainer: str  # the module whose `start` makes a Trainer. Importing it may load a backend
    process_bytes: int  # of a process that trains or samples, before any run
    uses_device: bool  # it honours --backend, --plain, GPUs and packs
    step_seconds: float  # what it adds to each step, besides the network's arithmetic
    run_seconds: float  # what each run costs to start

    @abstractmethod
    def samplers(self, config: RunConfig) -> int:
        """How many further processes a run needs, each with a CPU and `process_bytes` of its own."""
