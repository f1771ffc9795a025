"""Some of the architectures and environments, for a figure that shows them just as the whole report does."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import pandas as pd

from analysis.results import Results
from analysis.scale import ScoreRange
from analysis.stats.intervals import Bounds


@dataclass(frozen=True, eq=False, kw_only=True)
class Picked(Results):
    """The scales stay those of the whole, so that leaving out the best or the floor changes no other's number."""

    source: Results = field(repr=False)

    @property
    def whole(self) -> Results:
        return self.source

    @cached_property
    def ranges(self) -> dict[str, ScoreRange]:
        return self.whole.ranges

    @cached_property
    def extents(self) -> dict[str, Bounds]:
        return self.whole.extents

    @cached_property
    def shared_envs(self) -> list[str]:
        return [env for env in self.whole.shared_envs if env in self.envs and self.scored_archs]


def pick(results: Results, archs: Sequence[str] | None, envs: Sequence[str] | None) -> Results:
    """In the order given. None stands for all, and an environment keeps its ceiling."""
    if archs is None and envs is None:
        return results
    ceilings = [arch for (arch, _), info in results.cells.items() if info.is_ceiling]
    kept = [(arch, env) for env in envs or results.envs for arch in [*(archs or results.archs), *ceilings]]
    runs, speeds = results.runs, results.throughput
    if archs:
        speeds = speeds[speeds.arch.isin(archs)]
    if envs and speeds.env.isin(envs).any():  # or else the speeds on other environments stand in, as in the whole
        speeds = speeds[speeds.env.isin(envs)]
    changed = {
        "cells": {key: results.cells[key] for key in kept if key in results.cells},
        "runs": runs[pd.MultiIndex.from_frame(runs[["arch", "env"]]).isin(kept)],
        "throughput": speeds,
    }
    return Picked(**results.parts() | changed, source=results)
