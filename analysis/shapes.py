"""A network's shape is its value of each of `SIZE_KEYS`. Which is enough? The screen and the report both judge here."""

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from analysis.cells import SIZE_KEYS
from analysis.text import is_number


@dataclass(eq=False)
class Shape:
    """One architecture at one shape on one environment, and what its runs showed."""

    arch: str
    values: dict[str, Any]
    scores: list[float] = field(default_factory=list)
    costs: dict[str, float] = field(default_factory=dict)  # `params`, and what workers measure: see docs/store.md
    cell: str | None = None  # the name under which it was confirmed, if the scores are those of test runs

    @property
    def mean(self) -> float:
        return fmean(self.scores)

    @property
    def bulk(self) -> tuple[float, ...]:
        """Smaller shapes sort first. Heads and sequences may change neither the arithmetic nor the parameters."""
        costs = (self.costs.get(key) or math.inf for key in ("flops_per_step", "params"))
        return (*costs, *filter(is_number, self.values.values()))

    def add(self, score: float, params: int | None, machine: str | None) -> None:
        self.scores.append(score)
        measured = json.loads(machine or "{}") | {"params": params}
        self.costs |= {key: value for key, value in measured.items() if is_number(value)}


def shape_of(config: Mapping[str, Any]) -> dict[str, Any]:
    """From a run's stored config. A network without a core has no use for `max_seq_len`."""
    options = config.get("core_options") or {}
    found = (config.get("train", {}) if options else {}) | config.get("model", {}) | options
    return {key: found[key] for key in SIZE_KEYS if found.get(key) is not None}


def enough(shapes: Iterable[Shape], margin: float) -> list[Shape]:
    """Those whose mean lies within `margin`, in raw returns, of the best among them. The smallest comes first."""
    shapes = list(shapes)
    least = max((shape.mean for shape in shapes), default=0) - margin
    return sorted((shape for shape in shapes if shape.mean >= least), key=lambda shape: shape.bulk)
