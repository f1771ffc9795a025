"""Several stores as one. A name that means different things in two stores gets its folder's name added."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import combinations, product
from typing import Any

import pandas as pd

from analysis import fingerprints
from analysis.cells import CORRECTION_RECORDS, CellInfo, CellKey
from analysis.results import Results, with_grid_columns
from analysis.rules import SCORED

Meanings = Iterator[tuple[tuple[str, str], Any]]  # a name and an aspect of it, and what one store holds for that
_TASK_KEYS = ("id", "args", "reset_options", "wrappers", "obs_keys", "action_mask")
_LATER_KEYS = (("env", "reset_options"), ("train", "lr_decay"))


def combine(parts: list[Results]) -> Results:
    whole = parts[0]
    if len(parts) > 1:
        notes = []
        for column in ("env", "arch"):
            clashes = _find_clashes(parts, column)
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


def _find_clashes(parts: list[Results], column: str) -> dict[str, list[str]]:
    """The names in `column`, which is `env` or `arch`, that cannot be pooled, by the reason."""
    meanings: dict[str, Iterable[Meanings]] = {
        "the budget or settings under one name differ": map(_tasks if column == "env" else _recipes, parts),
        "your own files behind one name differ": (_digests(part, parts, column) for part in parts),
    }
    if column == "env":
        reason = "an earlier release made some of the runs in a way that has since been corrected"
        meanings[reason] = (_corrections(part, parts) for part in parts)
    clashes = {reason: _differing(of_parts) for reason, of_parts in meanings.items()}
    if column == "env":
        pairs = combinations((_meta(part).get("fingerprints", {}) for part in parts), 2)
        changed = {env for pair in pairs for env in fingerprints.changed(*pair)}
        clashes["the environment behaved differently"] = sorted(changed.difference(*clashes.values()))
    return {reason: names for reason, names in clashes.items() if names}


def _differing(of_parts: Iterable[Meanings]) -> list[str]:
    seen = defaultdict(set)
    for meanings in of_parts:
        for key, meaning in meanings:
            seen[key].add(json.dumps(meaning, sort_keys=True))
    return sorted({name for (name, _), meanings in seen.items() if len(meanings) > 1})


def _tasks(part: Results) -> Meanings:
    for run in _trained(part, "env").itertuples():
        settings = _settings(run.config).get("env", {})
        yield (run.env, ""), [[settings.get(key) for key in _TASK_KEYS], part.cells[run.arch, run.env].score_range]


def _recipes(part: Results) -> Meanings:
    meanings: dict[tuple[str, str], Any] = dict.fromkeys(part.cells, "untested")
    meanings |= {(arch, ""): info.core for (arch, _), info in part.cells.items() if info.core}
    for (arch, env), runs in part.tests.groupby(["arch", "env"]):
        info = part.cells[arch, env]
        configs = sorted({json.dumps(_settings(config), sort_keys=True) for config in runs.config})
        budget = info.steps or f"{runs.steps.max():.1e}"
        meanings[arch, env] = [configs, budget, info.repeats, info.trials, info.finalists, info.searched]
    yield from meanings.items()


def _digests(part: Results, parts: list[Results], column: str) -> Meanings:
    for run in _trained(part, column).itertuples():
        name, code = getattr(run, column), _meta(part).get("code", {})
        holders = [_meta(each) for each in parts if (each.runs[column] == name).any()]
        records = [used[name] for meta in holders if name in (used := meta.get("files_used", {}).get(column, {}))]
        if records:
            files = set().union(*records)
        else:  # the first release did not record which files a name uses, so any that the stores share may count
            shared = set(code).intersection(*(meta["code"] for meta in holders if "code" in meta))
            files = shared if _names_code(_settings(run.config), column) else set()
        yield (name, ""), {file: code.get(file) for file in files}


def _corrections(part: Results, parts: list[Results]) -> Meanings:
    """A store with no record is from an earlier release. Only a newer one knows whether a correction applies."""
    for env, key in product(_trained(part, "env").env, CORRECTION_RECORDS):
        own, *others = (_meta(each).get(key, {}).get(env) for each in (part, *parts))
        if {"all", "later"}.intersection(others):
            yield (env, key), "all" if own == "none" else own


def _names_code(settings: dict[str, Any], column: str) -> bool:
    env = settings.get("env", {})
    of_env = [env.get("id"), *(wrapper["id"] for wrapper in env.get("wrappers", ()))]
    of_arch = [settings.get("core"), settings.get("rllib_model", {}).get("custom_model")]
    return any(":" in str(reference) for reference in (of_env if column == "env" else of_arch))


def _settings(config: str) -> dict[str, Any]:
    """Without the keys that the first release lacked, where they are at their defaults."""
    settings = json.loads(config)
    for block, key in _LATER_KEYS:
        if not settings.get(block, {}).get(key, True):
            del settings[block][key]
    return settings


def _trained(part: Results, column: str) -> pd.DataFrame:
    """One trained run for each name."""
    return part.runs[(part.runs.source == "trained") & ~part.runs.superseded].drop_duplicates(column)


def _meta(part: Results) -> dict[str, Any]:
    (meta,) = part.meta.values()
    return meta
