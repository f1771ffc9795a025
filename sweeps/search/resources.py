"""The CPUs, GPUs and memory that a run needs, and how many runs fit on the machines that there are."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from analysis.errors import InputError
from sweeps import machine
from sweeps.engines import ENGINES
from sweeps.search.options import LaunchOptions
from sweeps.spec import RunConfig

if TYPE_CHECKING:  # each Tune actor imports this file, and reads no space
    from sweeps.space import Cell

MIB = 2**20
DRIVER_BYTES = 640 * MIB  # with Ray's own processes
HELPER_BYTES = 200 * MIB  # a process that steps environments
SMALL_RUN_BYTES = 512 * MIB
LARGEST_CHOSEN_PACK = 1024
GPU_MEMORY_USED = 0.6  # of a worker's share, by a chosen pack; the rest allows for the estimate's error


@dataclass(frozen=True)
class ResourceRequest:
    """What one run takes. Runs with equal requests share workers."""

    engine: str
    own_cpus: int
    samplers: int  # the engine's further processes, with one CPU each
    gpus: float

    @classmethod
    def of(cls, config: RunConfig, gpus: float) -> ResourceRequest:
        engine = ENGINES[config.engine]
        return cls(config.engine, 1 + config.env.workers, engine.samplers(config), gpus if engine.uses_device else 0)

    @classmethod
    def typical(cls, cell: Cell, gpus: float) -> ResourceRequest:
        return cls.of(cell.config(cell.typical_draw), gpus)

    @property
    def cpus(self) -> int:
        return self.own_cpus + self.samplers

    @property
    def least_memory(self) -> int:
        return ENGINES[self.engine].process_bytes * (1 + self.samplers) + HELPER_BYTES * (self.own_cpus - 1)

    def bundles(self) -> list[dict[str, float]]:
        """The request as Tune takes it. Tune hands an idle actor to any trial that asks for the same resources, so
        each engine asks for its own token amount of memory. Otherwise one actor would hold the memory of both."""
        token = MIB * (1 + list(ENGINES).index(self.engine))
        return [{"CPU": self.cpus, "GPU": self.gpus, "memory": token}]


@dataclass(frozen=True)
class Node:
    cpus: float
    gpus: float
    memory: float  # to share among runs
    memory_per_run: float = math.inf  # the most that one run can have


class Capacity:
    """Whether there is room for another run. What a run needs in memory is estimated at first, and then measured."""

    def __init__(self, options: LaunchOptions) -> None:
        self._options = options
        self.nodes: list[Node] = []
        self._cpu_limit = options.cpus or math.inf
        self._memory: dict[ResourceRequest, int] = {}
        self._checked: set[ResourceRequest] = set()

    def expect_cell(self, cell: Cell) -> None:
        options = self._options
        self.expect_memory(ResourceRequest.typical(cell, options.gpus_per_run), estimate_memory(cell, options))

    def set_nodes(self, nodes: Sequence[Node]) -> None:
        self.nodes = [replace(node, cpus=min(node.cpus, self._cpu_limit)) for node in nodes]

    def expect_memory(self, request: ResourceRequest, size: int) -> None:
        self._memory[request] = max(self._memory.get(request, 0), size)

    def has_room(self, request: ResourceRequest, taken: Iterable[ResourceRequest]) -> bool:
        """Each run takes its share of the nodes: a quarter, if four of its kind would fill them."""
        if request not in self._checked:  # only once, since a node that leaves later may come back
            check_fit(request, self.nodes, "this space")
            self._checked.add(request)
        counts = Counter([request, *taken])
        most = {each: runs_at_once(each, self.nodes, self._memory.get(each, each.least_memory)) for each in counts}
        share = sum(count / max(most[each], 1) for each, count in counts.items())
        cpus = sum(count * each.cpus for each, count in counts.items())
        return most[request] > 0 and share <= 1 + 1e-9 and cpus <= self._cpu_limit


def this_node(options: LaunchOptions) -> Node:
    """What the options let a sweep use of this machine. Refuses options that are out of range."""
    options.check_ranges()
    gpus = len(machine.visible_gpus()) if options.gpus_per_run else 0
    memory = machine.usable_memory() - DRIVER_BYTES
    node = Node(options.cpus or machine.usable_cpus(), gpus, memory, min(memory, machine.process_memory_limit()))
    if options.address is None:
        check_fit(ResourceRequest("fused", 1, 0, options.gpus_per_run), [node], "any space")
    return node


def check_fit(request: ResourceRequest, nodes: Sequence[Node], cell: str) -> None:
    """Refuse at once what would otherwise wait for ever."""
    most_gpus = max((node.gpus for node in nodes), default=0)
    if request.gpus > most_gpus:
        raise InputError(
            f"--gpus-per-run {request.gpus:g} needs a GPU, and there is none to use. Leave the option out, or run "
            "where `nvidia-smi` lists one, after pip install '.[gpu]' (for JAX, '.[jax-gpu]') in the checkout."
        )
    most_cpus = max((node.cpus for node in nodes if node.gpus >= request.gpus), default=0)
    if request.cpus > most_cpus:
        raise InputError(
            f"A run of {cell} needs {request.cpus} CPUs on one machine (1, and one for each of `workers` and "
            f"`num_env_runners`), but has {most_cpus:g} to use. Lower those, or raise --cpus."
        )


def runs_at_once(request: ResourceRequest, nodes: Sequence[Node], memory_per_run: float) -> int:
    """Lack of memory can limit a node to one run, but never to none, because a run's need is only an estimate."""
    total = 0
    for node in nodes:
        limits = [node.cpus // request.cpus, max(node.memory // memory_per_run, 1)]
        if request.gpus:
            limits.append(int(node.gpus) * int(1 / request.gpus + 1e-9))
        total += int(min(limits))
    return total


def workers_for(cells: Iterable[Cell], node: Node, options: LaunchOptions) -> int:
    """How many runs of the most demanding cell this node trains at once. On a cluster, `--cpus` may name more."""
    needs = ((ResourceRequest.typical(cell, options.gpus_per_run), estimate_memory(cell, options)) for cell in cells)
    return max(min(runs_at_once(request, [node], memory) for request, memory in needs), 1)


def pack_size(cell: Cell, most_runs_ready: int, options: LaunchOptions, gpu_bytes: float = math.inf) -> int:
    """Without `--pack`, runs are packed only where that gains: on a GPU under JAX, and on a compiled task."""
    if not ENGINES[cell.config(cell.typical_draw).engine].uses_device:
        return 1
    if options.pack is not None:
        return options.pack
    if not (options.gpus_per_run and options.backend == "jax" and cell.is_compiled):
        return 1
    fitting = GPU_MEMORY_USED * options.gpus_per_run * gpu_bytes / cell.footprint.plain_size
    return max(int(min(fitting, most_runs_ready, LARGEST_CHOSEN_PACK)), 1)


def estimate_memory(cell: Cell, options: LaunchOptions) -> int:
    """The peak of the cell's largest job: its processes with the backend loaded, and what its settings add."""
    return ResourceRequest.of(cell.config(cell.footprint.draw), 0).least_memory + _array_bytes(cell, options)


def fits_memory(cell: Cell, nodes: Sequence[Node], options: LaunchOptions) -> bool:
    """A small run is always tried: lowering its settings would gain little, and the estimate is only that."""
    is_small = _array_bytes(cell, options) < SMALL_RUN_BYTES
    return is_small or any(estimate_memory(cell, options) <= node.memory_per_run for node in nodes)


def check_memory(cell: Cell, nodes: Sequence[Node], options: LaunchOptions) -> None:
    if not fits_memory(cell, nodes, options):
        most = max(0, *(node.memory_per_run for node in nodes))
        one_fits = fits_memory(cell, nodes, replace(options, pack=1))
        advice = f"Lower --pack. A pack of {options.pack:,} runs" if one_fits else f"{cell.footprint.advice} A run"
        needed = estimate_memory(cell, options if one_fits else replace(options, pack=1))
        raise InputError(
            f"{advice} of {cell.arch} on {cell.env} would need about {needed / 1e9:,.1f} GB of memory, "
            f"and {most / 1e9:,.1f} GB are free for it."
        )


def _array_bytes(cell: Cell, options: LaunchOptions) -> int:
    """On the host. On a GPU a pack's arrays stay on the device."""
    if options.gpus_per_run:
        return cell.footprint.size
    return pack_size(cell, 1, options) * (cell.footprint.plain_size if options.plain else cell.footprint.size)
