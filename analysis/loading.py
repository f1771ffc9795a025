"""One or more results folders as DataFrames."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from analysis.cells import CellInfo, CellKey
from analysis.combining import combine
from analysis.results import ALL, CellWithoutTop, Results
from analysis.scale import attainable_range
from analysis.store import reading


def load(folder: str | Path, *more: str | Path, curves: bool = True) -> Results:
    """What `analysis.load` reads, without its report, whose libraries are slow to import."""
    labels = _store_labels([Path(path) for path in (folder, *more)])
    return combine(
        [_apart_from_aggregate(_as_played(read_results(path, label, curves))) for path, label in labels.items()]
    )


def _store_labels(folders: Sequence[Path]) -> dict[Path, str]:
    """The shortest ends of the paths that tell them apart. A folder given twice counts once."""
    given = {folder.resolve(): folder for folder in folders}
    depth = 1
    while len({path.parts[-depth:] for path in given}) < len(given):
        depth += 1
    return {folder: "/".join(path.parts[-depth:]) for path, folder in given.items()}


def _as_played(results: Results) -> Results:
    """Earlier releases made a cell of each value of a grid in `test_args`, named as if its score were at that value."""
    (meta,) = results.meta.values()
    space = meta.get("space", {})
    if space.get("earlier_release") is not True:
        return results
    entries = [entry for entry in space.get("envs", ()) if isinstance(entry, dict)]
    tested = {
        (str(entry.get("name") or entry.get("id")).lower(), key)
        for entry in entries
        for key, value in (entry.get("test_args") or {}).items()
        if isinstance(value, dict) and "grid" in value
    }
    names, cells = {}, {}
    for (arch, env), info in results.cells.items():
        keys = {key: f"test_args.{key}" for key in info.env_grid if (info.env_family.lower(), key) in tested}
        grid = {keys.get(key, key): value for key, value in info.env_grid.items()}
        names[env] = env
        for old, new in keys.items():
            names[env] = names[env].replace(f"[{old}=", f"[{new}=").replace(f",{old}=", f",{new}=")
        cells[arch, names[env]] = info.model_copy(update={"env_grid": grid}) if keys else info
    return replace(results, runs=results.runs.replace({"env": names}), cells=cells) if tested else results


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


def read_results(folder: Path, label: str = "", curves: bool = True) -> Results:
    """One store, under the very names that it holds. `label` is what the `store` columns call it."""
    with reading(folder) as store:
        cells, runs = store.cells(), store.table("runs")
        counting = runs[(runs.superseded == 0) & (runs.phase != "screen")]
        for (arch, env), last in counting.groupby(["arch", "env"])["repeat"].max().to_dict().items():
            info = cells.get((arch, env), CellInfo(arch_family=arch, env_family=env))
            cells[arch, env] = info.model_copy(update={"repeats": max(info.repeats, last + 1)})
        meta = store.meta()
        return Results(
            runs=runs.assign(superseded=runs.superseded.astype(bool), store=label),
            curves=store.table("curves", with_rows=curves),
            evaluations=store.table("evaluations"),
            throughput=store.table("throughput").assign(store=label),
            launches=store.table("launches").assign(store=label),
            cells=_with_attainable_tops(cells, counting, meta),
            meta={label: meta},
            folders={label: folder},
        )


def _with_attainable_tops(
    cells: dict[CellKey, CellInfo], runs: pd.DataFrame, meta: Mapping[str, Any]
) -> dict[CellKey, CellInfo]:
    """A range that the space itself gave stays as it is."""
    entries = [entry for entry in (meta.get("space") or {}).get("envs", []) if isinstance(entry, dict)]
    given = {(entry.get("id"), *entry["score_range"]) for entry in entries if entry.get("score_range")}
    ranges = {}
    for run in runs[runs.source == "trained"].drop_duplicates(["arch", "env"]).itertuples():
        info, env = cells[run.arch, run.env], json.loads(run.config).get("env", {})
        if info.score_range and not info.is_ceiling and (env.get("id"), *info.score_range) not in given:
            ranges[run.env] = (attainable_range(env, info.score_range), info.score_range)
    found = dict(cells)
    for key, info in cells.items():
        if key[1] in ranges:
            attainable, bounds = ranges[key[1]]
            facts = dict(info) | {"score_range": attainable}
            found[key] = CellInfo(**facts) if attainable else CellWithoutTop(**facts, bounds=bounds)
    return found
