"""`analysis.load`: one or more results folders as DataFrames."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from analysis.combining import combine
from analysis.results import ALL, Results, read_results


def load(folder: str | Path, *more: str | Path, curves: bool = True) -> Results:
    """Read one results folder, or several as one. `curves=False` leaves that table empty, which is much faster."""
    labels = _store_labels([Path(path) for path in (folder, *more)])
    return combine([_apart_from_aggregate(read_results(path, label, curves)) for path, label in labels.items()])


def _store_labels(folders: Sequence[Path]) -> dict[Path, str]:
    """The shortest ends of the paths that tell them apart. A folder given twice counts once."""
    given = {folder.resolve(): folder for folder in folders}
    depth = 1
    while len({path.parts[-depth:] for path in given}) < len(given):
        depth += 1
    return {folder: "/".join(path.parts[-depth:]) for path, folder in given.items()}


def _apart_from_aggregate(results: Results) -> Results:
    """An environment named `all` is shown as `all (environment)`, so that nothing takes it for the aggregate."""
    taken = {*results.envs, *results.runs.env, *results.throughput.env}
    if ALL not in taken:
        return results
    name = ALL
    while name in taken:
        name += " (environment)"
    return replace(
        results,
        runs=results.runs.replace({"env": {ALL: name}}),
        throughput=results.throughput.replace({"env": {ALL: name}}),
        cells={(arch, name if env == ALL else env): info for (arch, env), info in results.cells.items()},
    )
