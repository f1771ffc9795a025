"""Several stores as one. A name that means different things in two stores gets its folder's name added."""

from dataclasses import replace

import pandas as pd

from analysis.cells import CellInfo, CellKey
from analysis.clashes import find_clashes
from analysis.results import Results, with_grid_columns
from analysis.rules import SCORED


def combine(parts: list[Results]) -> Results:
    whole = parts[0]
    if len(parts) > 1:
        notes = []
        for column in ("env", "arch"):
            clashes = find_clashes(parts, column)
            notes += [f"Kept apart by folder, because {why}: {', '.join(names)}." for why, names in clashes.items()]
            if names := sorted({name for names in clashes.values() for name in names}):
                parts = [_rename(part, column, names) for part in parts]
        whole = _join(parts, tuple(notes))
    return replace(whole, runs=with_grid_columns(whole.runs, whole.cells))


def _rename(part: Results, column: str, names: list[str]) -> Results:
    ((label, meta),) = part.meta.items()
    new = {name: f"{name} ({label})" for name in names}
    cells = {}
    for (arch, env), info in part.cells.items():
        key = {"arch": arch, "env": env}
        if key[column] in new:
            fields = {field: getattr(info, field) for field in (f"{column}_family", f"{column}_label")}
            info = info.model_copy(update={field: name and f"{name} ({label})" for field, name in fields.items()})
            key[column] = new[key[column]]
        cells[key["arch"], key["env"]] = info
    if column == "arch" and meta.get("compare") is not None:
        meta = {**meta, "compare": [[new.get(name, name) for name in pair] for pair in meta["compare"]]}
    # The same run may now stand under two names, and each needs its own id.
    ids = {run_id: f"{run_id} ({label})" for run_id in part.runs.run_id[part.runs[column].isin(names)]}

    def with_new_ids(frame: pd.DataFrame) -> pd.DataFrame:
        return frame.assign(run_id=frame.run_id.map(ids).fillna(frame.run_id).astype("str"))

    return replace(
        part,
        runs=with_new_ids(part.runs).replace({column: new}),
        curves=with_new_ids(part.curves),
        evaluations=with_new_ids(part.evaluations),
        cells=cells,
        meta={label: meta},
    )


def _join(parts: list[Results], notes: tuple[str, ...]) -> Results:
    runs = pd.concat([part.runs.assign(part=index) for index, part in enumerate(parts)], ignore_index=True)
    # Trial numbers mean nothing across stores, so a pooled cell shows its first store's search.
    first_store = runs.groupby(["arch", "env", "phase"]).part.transform("min")
    runs = runs[(runs.phase == "test") | (runs.part == first_store)]
    # One seed of one configuration is one sample, however many stores hold it. A finished copy wins.
    ranked = runs.assign(unfinished=~runs.status.isin(SCORED))
    ranked = ranked.sort_values(["superseded", "unfinished"], kind="stable").drop_duplicates("run_id")
    retrained = (ranked.phase == "test") & (ranked.source == "trained") & ~ranked.superseded
    repeats = ranked[retrained].duplicated(["arch", "env", "seed"])
    runs = runs.loc[ranked.index.difference(repeats.index[repeats])]

    stores_per_cell = runs[(runs.phase == "test") & ~runs.superseded].groupby(["arch", "env"]).store.nunique()
    if pooled := [f"{arch} on {env}" for arch, env in stores_per_cell.index[stores_per_cell > 1]]:
        notes = (*notes, f"Test seeds with the same settings were pooled across folders: {', '.join(pooled)}.")

    def rows_of_kept_runs(table: str) -> pd.DataFrame:
        frames = [getattr(part, table) for part in parts]
        kept = [frame[frame.run_id.isin(runs.run_id[runs.part == index])] for index, frame in enumerate(frames)]
        return pd.concat(kept, ignore_index=True)

    cells: dict[CellKey, CellInfo] = {}
    for part in parts:
        cells |= {key: info for key, info in part.cells.items() if key not in cells}
    return Results(
        runs=runs.drop(columns="part").reset_index(drop=True),
        curves=rows_of_kept_runs("curves"),
        evaluations=rows_of_kept_runs("evaluations"),
        throughput=pd.concat([part.throughput for part in parts], ignore_index=True),
        launches=pd.concat([part.launches for part in parts], ignore_index=True),
        cells=cells,
        meta={label: meta for part in parts for label, meta in part.meta.items()},
        notes=notes,
        folders={label: folder for part in parts for label, folder in part.folders.items()},
    )
