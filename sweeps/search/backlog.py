"""Runs that are ready to start, and which of them a worker should take. The choice affects speed, never results."""

from collections import Counter, deque
from collections.abc import Callable, Collection, Hashable
from typing import Any

from sweeps.search.resources import Demand
from sweeps.search.trials import CellKey
from sweeps.spec import RunSpec


class Backlog:
    def __init__(self) -> None:
        self._queues: dict[Demand, dict[tuple[CellKey, str, Hashable], deque[RunSpec]]] = {}
        self.per_cell: Counter[CellKey] = Counter()
        self.per_demand: Counter[Demand] = Counter()

    def add(self, spec: RunSpec, demand: Demand) -> None:
        cell = (spec.arch, spec.env)
        group = (cell, spec.phase, spec.config.shape_key())
        self._queues.setdefault(demand, {}).setdefault(group, deque()).append(spec)
        self.per_cell[cell] += 1
        self.per_demand[demand] += 1

    def take(
        self,
        demand: Demand,
        compiled_here: Collection[Hashable],
        compiled_elsewhere: Collection[Hashable],
        urgency: Callable[[CellKey], Any],
    ) -> RunSpec | None:
        """Compiling a shape takes about as long as a short run. So a worker takes a shape that it has compiled, else
        one that nobody has, and rather than stand idle, another worker's."""
        queues = self._queues.get(demand)
        if not queues:
            return None

        def preference(group: tuple[CellKey, str, Hashable]) -> tuple[Any, ...]:
            cell, phase, shape = group
            if shape in compiled_here:
                return (2, phase == "search", urgency(cell))
            if shape not in compiled_elsewhere:
                return (1, urgency(cell))
            return (0, len(queues[group]))

        group = max(queues, key=preference)
        spec = queues[group].popleft()
        if not queues[group]:
            del queues[group]
        self.per_cell[group[0]] -= 1
        self.per_demand[demand] -= 1
        return spec
