"""What a run needs and what there is, and rough costs for planning."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from analysis.errors import InputError
from sweeps.space import Cell
from sweeps.spec import RunConfig

MIB = 2**20
DRIVER_BYTES = 640 * MIB  # with Ray's own processes
WORKER_BYTES = {"fused": 1024 * MIB, "rllib": 1536 * MIB}
HELPER_BYTES = 200 * MIB  # a process that steps environments
SMALL_RUN_BYTES = 512 * MIB
START_SECONDS = 20.0
COMPILE_SECONDS = 6.0
FLOPS_PER_SECOND = 30e9
HOST_STEP_SECONDS = 25e-6
RLLIB_STEP_SECONDS = 1e-3


@dataclass(frozen=True)
class Demand:
    """What one run takes. Runs with equal demands share workers."""

    engine: str
    own_cpus: int
    runners: int  # RLlib's samplers, with one CPU each
    gpus: float

    @classmethod
    def of(cls, config: RunConfig, gpus: float) -> "Demand":
        gpus = gpus if config.engine == "fused" else 0  # the rllib engine runs on CPUs
        return cls(config.engine, 1 + config.env.workers, config.train.num_env_runners, gpus)

    @property
    def cpus(self) -> int:
        return self.own_cpus + self.runners

    @property
    def least_memory(self) -> int:
        return WORKER_BYTES[self.engine] * (1 + self.runners) + HELPER_BYTES * (self.own_cpus - 1)

    def bundles(self) -> list[dict[str, float]]:
        """Tune hands an idle actor to any trial that asks for the same resources. A token amount of memory tells
        the engines apart, so that no actor holds on to the memory of both."""
        token = MIB * (1 + list(WORKER_BYTES).index(self.engine))
        return [{"CPU": self.cpus, "GPU": self.gpus, "memory": token}]


@dataclass(frozen=True)
class Node:
    cpus: float
    gpus: float
    memory: float  # to share among runs
    capacity: float = math.inf  # the most that one run can have


def check_fit(demand: Demand, nodes: Sequence[Node], cell: str) -> None:
    """Refuse at once what would otherwise wait for ever."""
    most_gpus = max((node.gpus for node in nodes), default=0)
    if demand.gpus > most_gpus:
        raise InputError(
            f"--gpus-per-run {demand.gpus:g} needs a GPU, and there is none to use. Leave the option out, or run "
            "where `nvidia-smi` lists one, after pip install '.[gpu]' in the checkout."
        )
    most_cpus = max((node.cpus for node in nodes if node.gpus >= demand.gpus), default=0)
    if demand.cpus > most_cpus:
        raise InputError(
            f"A run of {cell} needs {demand.cpus} CPUs on one machine (1, and one for each of `workers` and "
            f"`num_env_runners`), but has {most_cpus:g} to use. Lower those, or raise --cpus."
        )


def runs_at_once(demand: Demand, nodes: Sequence[Node], memory_per_run: float) -> int:
    """Memory can bring a node down to one run, but not to none: the figure for a run is only an estimate."""
    total = 0
    for node in nodes:
        limits = [node.cpus // demand.cpus, max(node.memory // memory_per_run, 1)]
        if demand.gpus:
            limits.append(int(node.gpus) * int(1 / demand.gpus + 1e-9))
        total += int(min(limits))
    return total


def estimate_memory(cell: Cell) -> int:
    """The peak of the cell's largest run: its processes with TensorFlow loaded, and what its settings add."""
    return Demand.of(cell.config(cell.footprint.draw), 0).least_memory + cell.footprint.size


def fits_memory(cell: Cell, nodes: Sequence[Node]) -> bool:
    """A small run is always tried: lowering its settings would gain little, and the estimate is only that."""
    return cell.footprint.size < SMALL_RUN_BYTES or any(estimate_memory(cell) <= node.capacity for node in nodes)


def check_memory(cell: Cell, nodes: Sequence[Node]) -> None:
    if not fits_memory(cell, nodes):
        most = max(0, *(node.capacity for node in nodes))
        raise InputError(
            f"{cell.footprint.advice} A run of {cell.arch} on {cell.env} would need about "
            f"{estimate_memory(cell) / 1e9:,.1f} GB of memory, and {most / 1e9:,.1f} GB are free for it."
        )


def estimate_seconds(config: RunConfig, params: int | None, compiled_task: bool) -> float:
    """Training one run on one core. Each weight costs 2 operations to act, and 6 in each epoch."""
    per_step = (params or 0) * (2 + 6 * config.train.num_epochs) / FLOPS_PER_SECOND
    if config.engine == "rllib":
        per_step += RLLIB_STEP_SECONDS
    elif not compiled_task:
        per_step += HOST_STEP_SECONDS
    return per_step * config.iterations * config.train.batch_steps
