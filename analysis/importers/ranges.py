"""The score range of an imported environment. Every cell on that environment carries it."""

from collections.abc import Mapping

from analysis.cells import CellInfo
from analysis.errors import InputError
from analysis.importers.logs import Warn
from analysis.store import Store
from analysis.text import counted, listing

Range = tuple[float, float]


def declared_ranges(store: Store) -> dict[str, Range]:
    """Those that earlier imports gave."""
    return {env: info.score_range for _, env, info in _cells(store, imported=True) if info.score_range}


def declare_ranges(store: Store, envs: set[str], given: Range | None, earlier: Mapping[str, Range], warn: Warn) -> bool:
    """Gives `envs` the range, and new cells the earlier one of their environment. Returns whether any cell changed."""
    if given:
        _check(store, envs, given, earlier, warn)
    changed = False
    for arch, env, info in _cells(store, imported=True):
        wanted = given if given and env in envs else earlier.get(env)
        if wanted != info.score_range:
            store.update_cell((arch, env), info.model_copy(update={"score_range": wanted}))
            changed = True
    return changed


def _check(store: Store, envs: set[str], given: Range, earlier: Mapping[str, Range], warn: Warn) -> None:
    for _, env, info in _cells(store, imported=False):
        if env in envs and info.score_range not in (None, given):
            raise InputError(
                f"The sweep in {store.folder} gives {env} another score range. Leave --score-range out to take it."
            )
    if len(envs) > 1:
        warn(f"--score-range was given to each of {listing(sorted(envs))}. For another, import that one again.")
    for env in sorted(envs):
        if (old := earlier.get(env, given)) != given:
            warn(f"The score range of {env} was {old[0]:g} to {old[1]:g}. It changed for all of its runs.")
        slack = 1e-6 * (given[1] - given[0])  # event files hold float32
        scores = [run.score for run in store.runs(env=env, source="imported") if run.score is not None]
        if outside := sum(not given[0] - slack <= score <= given[1] + slack for score in scores):
            warn(f"--score-range does not hold the score of {counted(outside, 'run')} on {env}.")


def _cells(store: Store, *, imported: bool) -> list[tuple[str, str, CellInfo]]:
    """The cells that hold imported runs, or else the others."""
    with_imports = {run.cell for run in store.runs(source="imported", superseded=False)}
    return [(*cell, info) for cell, info in store.cells().items() if (cell in with_imports) == imported]
