"""How many Tune trials to open, and which run each of them gets.

A trial is opened for a kind of run, and bound to one only once its actor is up. By then we know which programs that
actor has compiled, and an actor with nothing to do can wait for a batch to end instead of being shut down.
"""

import pickle
import time
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace

from sweeps.search.coordinator import Coordinator
from sweeps.search.messages import SweepStopped, Update
from sweeps.search.resources import Demand, Node, check_fit, check_memory, estimate_memory, runs_at_once

SHAPES_PER_WORKER = 16  # as many as the fused engine keeps compiled
IDLE_SECONDS = 120
FAILED_STARTS = 8


@dataclass
class Slot:
    demand: Demand
    opened: float = field(default_factory=time.monotonic)
    worker: str | None = None
    run_id: str | None = None


class Dispatcher:
    def __init__(self, coordinator: Coordinator, cpu_limit: int | None = None) -> None:
        self._coordinator = coordinator
        self._cpu_limit = cpu_limit or float("inf")
        self._nodes: list[Node] = []
        self._slots: dict[str, Slot] = {}
        self._shapes: dict[str, list[Hashable]] = {}  # per worker, the latest last
        self._just_freed: list[Slot] = []
        self._checked: set[Demand] = set()
        self._failed_starts = 0
        self._memory: dict[Demand, int] = {}
        for plan in coordinator.unfinished.values():
            config = plan.cell.config(plan.cell.typical_draw)
            self._expect_memory(Demand.of(config, coordinator.gpus_per_run), estimate_memory(plan.cell))

    def set_nodes(self, nodes: Sequence[Node]) -> None:
        if nodes and not self._nodes:
            for plan in self._coordinator.unfinished.values():
                check_memory(plan.cell, nodes)
        self._nodes = [replace(node, cpus=min(node.cpus, self._cpu_limit)) for node in nodes]

    def open_slot(self, slot_id: str) -> list[dict[str, float]] | None:
        """The resources of a new trial, if one is wanted and fits."""
        unbound = Counter(slot.demand for slot in self._slots.values() if slot.run_id is None)
        ready = self._coordinator.backlog.per_demand
        wanted = [demand for demand, count in ready.items() if count > unbound[demand]]
        if self._just_freed:  # Tune shuts a warm actor down unless a trial asks for it now
            freed = self._just_freed.pop()
            if self._coordinator.unfinished and self._fits(freed.demand):
                return self._open(slot_id, freed.demand)
            self._shapes.pop(freed.worker or "", None)
        for demand in wanted:
            if demand not in self._checked:
                check_fit(demand, self._nodes, "this space")
                self._checked.add(demand)
            if self._fits(demand):
                return self._open(slot_id, demand)
        return None

    def claim(self, slot_id: str, worker: str) -> bytes | bool:
        """A pickled job for the trial's actor. Otherwise, whether it should wait for one."""
        slot = self._slots[slot_id]
        if slot.worker is None:
            slot.worker, slot.opened, self._failed_starts = worker, time.monotonic(), 0
        here = self._shapes.setdefault(worker, [])
        elsewhere = {shape for other, shapes in self._shapes.items() if other != worker for shape in shapes}
        job = self._coordinator.start_job(slot.demand, here, elsewhere, workers=len(self._slots))
        if job is not None:
            slot.run_id = job.spec.run_id
            job = replace(job, user_files={}) if here else job
            shape = job.spec.config.shape_key()
            here[:] = [*(other for other in here if other != shape), shape][-SHAPES_PER_WORKER:]
            return pickle.dumps(job)
        needed_otherwise = any(self._coordinator.backlog.per_demand.values())
        if needed_otherwise or time.monotonic() - slot.opened > IDLE_SECONDS:
            del self._slots[slot_id], self._shapes[worker]
            return False
        return True

    def report(self, slot_id: str, pickled_update: bytes) -> None:
        update: Update = pickle.loads(pickled_update)  # from our own worker
        slot = self._slots[slot_id]
        assert slot.run_id is not None
        self._expect_memory(slot.demand, update.resident_bytes)
        self._coordinator.record(slot.run_id, update)
        if update.forgot_shapes:
            self._shapes[slot.worker or ""] = []
        if update.is_last:
            self._just_freed.append(self._slots.pop(slot_id))

    def lose(self, slot_id: str, reason: str) -> None:
        slot = self._slots.pop(slot_id, None)
        if slot is None:
            return
        self._shapes.pop(slot.worker or "", None)
        if slot.run_id is not None:
            self._coordinator.lose(slot.run_id, reason)
        elif slot.worker is None:
            self._failed_starts += 1
            if self._failed_starts > max(FAILED_STARTS, 2 * len(self._slots)):
                raise SweepStopped("Ray's workers do not start. Every node needs this version of memsweep installed.")

    def _open(self, slot_id: str, demand: Demand) -> list[dict[str, float]]:
        self._slots[slot_id] = Slot(demand)
        return demand.bundles()

    def _fits(self, demand: Demand) -> bool:
        """Each run takes its share of the nodes: a quarter, if four of its kind would fill them."""
        demands = Counter([demand, *(slot.demand for slot in self._slots.values())])
        rooms = {each: runs_at_once(each, self._nodes, self._memory.get(each, each.least_memory)) for each in demands}
        share = sum(count / max(rooms[each], 1) for each, count in demands.items())
        cpus = sum(count * each.cpus for each, count in demands.items())
        return rooms[demand] > 0 and share <= 1 + 1e-9 and cpus <= self._cpu_limit

    def _expect_memory(self, demand: Demand, size: int) -> None:
        self._memory[demand] = max(self._memory.get(demand, 0), size)
