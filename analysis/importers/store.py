"""Logged runs into a store, each only once, among those that earlier imports stored."""

import filecmp
import hashlib
import json
import re
from collections import Counter, defaultdict
from dataclasses import replace
from importlib import metadata
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd

from analysis.cells import CellInfo
from analysis.errors import InputError
from analysis.importers import are_told_apart, is_copy, rank, repeats_among
from analysis.importers.grouping import settled, with_names
from analysis.importers.parsing import that_matter
from analysis.importers.runs import CURVE_COLUMNS, LoggedRun, Options, grouped, holds, is_evaluation
from analysis.store import Store, StoredRun, StoreReader, writing

Range = tuple[float, float]
# What a later import needs to know of a run. It is kept in the `machine` column.
_ORIGIN = "identity source seed named_seed unique started sampled if_short family chosen guessed lineage"


def store_runs(
    runs: list[LoggedRun], out: Path, command: str, options: Options, score_range: Range | None = None
) -> tuple[Counter[str], list[LoggedRun]]:
    """All of them or, after an error, none. Counts what became of them, and gives every run of their cells."""
    with writing(out) as store:
        rows = {row.run_id: row for row in store.runs(source="imported", superseded=False)}
        stored = {key: _stored(store, row) for key, row in rows.items()}
        runs = _in_place_of_copies(runs, list(stored.values()), options)
        replaced, names = {key for run in runs for key in run.stored_as}, {(run.family, run.env) for run in runs}
        # A new log may continue a stored run, be unlike it, or be so long that the stored one turns out unfinished.
        namesakes = [old for old in stored.values() if {old.cell, (old.family, old.env)} & names]
        whole = settled([*(old for old in namesakes if old.stored_as[0] not in replaced), *runs], options)
        _check_cells(store, whole, options)
        changed = [run for run in whole if len(run.stored_as) != 1 or _differs(run, stored[run.stored_as[0]])]
        imported_cells = {row.cell for row in rows.values()}
        ranges = {cell[1]: info.score_range for cell, info in store.cells().items() if cell in imported_cells}
        written = _write(store, changed, rows, options)
        has_new_range = _declare_ranges(store, {run.env for run in runs}, score_range, ranges, options)
        disclosed = {note for notes in store.table("launches").notes for note in json.loads(notes)}
        if written or has_new_range or not disclosed.issuperset(options.notes()):
            versions = {found.name: found.version for found in metadata.distributions(name="memsweep")}
            launch = store.add_launch(command, versions, {}, options.notes())
            for run_id in written:
                store.update_run(run_id, launch=launch)
    outcomes = Counter("updated" if run.stored_as else "added" for run in changed)
    outcomes["unchanged"] = sum(not replaced.isdisjoint(run.stored_as) for run in set(whole) - set(changed))
    return outcomes, whole


def _stored(store: StoreReader, row: StoredRun) -> LoggedRun:
    config, origin = json.loads(row.config), json.loads(row.machine or "{}")
    reading, settings, path = config.get("import", {}), config.get("settings", {}), Path(origin.get("log", ""))
    points = store.curve(row.run_id, *CURVE_COLUMNS)
    curve = pd.DataFrame(points or origin.get("points"), columns=CURVE_COLUMNS, dtype=float).astype({"steps": "int64"})
    # Earlier releases recorded less. Where the first was given no name, it took that of a folder above the log.
    family = (row.arch.partition("[")[0] if settings else row.arch).removesuffix(" (evaluation)")
    given = {key: name for key, name in (("arch", family), ("env", row.env)) if name not in path.parts[-3:-1]}
    identity, chosen = origin.get("identity", ""), origin.get("chosen", given)
    facts = {"identity": identity, "source": "", "chosen": chosen, "family": chosen.get("arch", family)}
    facts |= {"named_seed": identity.startswith("seed "), "unique": bool(re.fullmatch(r"\d+\.\d+", identity))}
    facts |= {key: origin[key] for key in _ORIGIN.split() if key in origin}
    facts["guessed"] = tuple(origin.get("guessed", {"arch", "env"} - given.keys()))
    facts["lineage"] = tuple(origin.get("lineage", ()))
    facts["continued_in"] = tuple(Path(log) for log, *_ in origin.get("continued_in", ()))
    facts["evaluation"] = config.get("evaluation", is_evaluation(reading.get("metric") or ""))
    facts |= {"has_steps": bool(points), "per_episode": bool(curve.return_last100.notna().any())}
    run = LoggedRun(path, curve, arch=row.arch, env=row.env, status=row.status, stored_as=(row.run_id,), **facts)
    return replace(run, settings=that_matter(settings), reading=reading)


def _in_place_of_copies(runs: list[LoggedRun], stored: list[LoggedRun], options: Options) -> list[LoggedRun]:
    """The runs, each with the stored ones that it replaces, and under the name of its stored fellows."""
    in_place, by_tail = grouped(runs, lambda run: (run.path, run.identity)), defaultdict(list)
    successors = {
        old: run for old in stored for run in in_place[old.path, old.identity] if not are_told_apart(run, old)
    }
    elsewhere = [old for old in stored if old not in successors]
    for best, others in repeats_among([*runs, *elsewhere]).items() if elsewhere else ():
        if new := next((run for run in (best, *others) if not run.stored_as), None):
            successors |= {old: new for old in (best, *others) if old.stored_as}
    for run in runs:
        for log in run.logs:
            by_tail[_tail(log)].append(run)
    for old in (old for old in elsewhere if old not in successors):
        rereads = [run for log in old.logs for run in by_tail[_tail(log)] if _may_be_read_by(run, log)]
        rereads = [run for run in rereads if None in (run.seed, old.seed) or run.seed == old.seed]
        rereads.sort(key=lambda run: (run.family != old.family, run.identity != old.identity))
        if new := next((run for run in rereads if _is_read_anew(old, run, rereads)), None):
            successors[old] = new
    copies = grouped(successors, successors.__getitem__)
    # A name from a path depends on what else is imported, and on where the logs are now.
    fellows = {_kin(each): old for old in stored if old.lineage for each in (old, successors.get(old, old))}
    return [_merged(run, copies[run], None if options.numbered else fellows.get(_kin(run))) for run in runs]


def _tail(log: Path) -> tuple[str, ...]:
    """What stays of a log's path when it is moved. A trainer's log is known by its folder."""
    return log.parts[-2 if log.stem == "progress" or "monitor" in log.name else -1 :]


def _may_be_read_by(run: LoggedRun, log: Path) -> bool:
    """A stored run's file may have been moved or copied."""
    return log in run.logs or not log.is_file() or any(filecmp.cmp(log, own, shallow=False) for own in run.logs)


def _kin(run: LoggedRun) -> tuple[object, ...]:
    return run.lineage, "arch" not in run.guessed and run.family, "env" not in run.guessed and run.env


def _is_read_anew(old: LoggedRun, run: LoggedRun, rereads: list[LoggedRun]) -> bool:
    """Whether a run from a stored run's files is that run. The files may have been moved, or written over."""
    is_twin, returns = run.identity == old.identity, old.known[1]
    has_other_name = are_told_apart(run, old) or (old.lineage and "arch" in run.guessed and run.family != old.family)
    if has_other_name and old.path not in run.logs and not (is_twin and run.unique):
        return False
    if _tail(old.path) != _tail(run.path):  # one is a later part of the other, or the other in a second format
        return not run.named_seed and (old.evaluation, old.reading["metric"]) == (run.evaluation, run.reading["metric"])
    if old.source:  # so only a flag has named it otherwise
        return is_twin and is_copy(replace(old, chosen={}, guessed=("env",), lineage=()), run)
    # Releases read Spinning Up's training return, kept a torn last point, and took the runs of some tables for one.
    if is_twin and run.source == "spinning_up" and run.steps == old.steps and run.evaluation > old.evaluation:
        return True
    is_telling = is_twin if old.unique else len(np.unique(returns)) > 1 or (is_twin and not has_other_name)
    return is_telling and holds(rereads, old, 1 if len(returns) < 3 else 1 - 1.5 / len(returns))


def _merged(run: LoggedRun, copies: list[LoggedRun], fellow: LoggedRun | None) -> LoggedRun:
    """Keeps what the store has and the import lacks: a name, or a better log of the same run."""
    if fellow and (both := set(run.guessed) & set(fellow.guessed)):
        family, env = (fellow if "arch" in both else run).family, (fellow if "env" in both else run).env
        run = replace(run, family=family, env=env, lineage=fellow.lineage)
    for old in copies:
        run = with_names(run, {**old.chosen, **run.chosen})
        has_other_parts, is_elsewhere = len(old.continued_in) > len(run.continued_in), old.path not in run.logs
        trusted = old.source or has_other_parts or (is_elsewhere and not _may_be_read_by(run, old.path))
        is_longer = trusted and len(old.curve) > len(run.curve) and holds([old], run)
        if old.reading == run.reading and (is_longer or (is_elsewhere and rank(old) < rank(run))):
            run = replace(old, family=run.family, env=run.env, chosen=run.chosen, guessed=run.guessed)
        elif has_other_parts:
            raise InputError(
                f"{run.path} is part of a stored run, and has changed or is read with other options. Import all its "
                f"parts together, from {old.path.parent} on."
            )
    return replace(run, stored_as=tuple(old.stored_as[0] for old in copies))


def _check_cells(store: Store, runs: list[LoggedRun], options: Options) -> None:
    for (arch, env), fellows in grouped(runs, lambda run: run.cell).items():
        if store.runs(arch=arch, env=env, source="trained", superseded=False):
            raise InputError(f"{store.folder} holds trained runs of {arch} on {env}. Choose another --arch.")
        if len({run.reading.get("metric") for run in fellows} - {None}) > 1:
            raise InputError(f"{store.folder} holds {arch} on {env} with another --metric. Choose another --arch.")
        if "env" in fellows[0].guessed:
            options.note("No log names these environments, so they are called after a folder or file", env)
        if not fellows[0].has_steps and len(fellows[0].curve) > 1:
            options.note("Kept scores but no curves where the steps only count up by one; --step-scale adds them", arch)


def _differs(run: LoggedRun, old: LoggedRun) -> bool:
    facts = [(each.cell, each.status, each.steps, each.has_steps, each.settings, each.if_short) for each in (run, old)]
    ours, theirs = run.drawn, old.drawn
    return facts[0] != facts[1] or len(ours) != len(theirs) or not np.allclose(ours, theirs, rtol=1e-6, atol=0)


def _write(store: Store, runs: list[LoggedRun], rows: dict[str, StoredRun], options: Options) -> list[str]:
    """A run that is replaced keeps its id and its seed."""
    replaced = [rows[key] for run in runs for key in run.stored_as]
    ids, written = {row.run_id for row in store.runs()}, []
    taken = {(row.cell, row.seed) for row in rows.values()} | {(run.cell, run.seed) for run in runs}
    numbers = {run.cell: count() for run in runs}
    store.delete_runs(row.run_id for row in replaced)
    for run in runs:
        former = next((rows[key] for key in run.stored_as), None)
        if former and former.cell != run.cell:
            options.note("Renamed stored runs", f"{former.arch} on {former.env} to {run.arch} on {run.env}")
        seed = former.seed if former and former.cell == run.cell else run.seed
        if seed is None:
            seed = next(number for number in numbers[run.cell] if (run.cell, number) not in taken)
        written.append(former.run_id if former else _new_id(run, ids))
        ids.add(written[-1])
        _put(store, run, written[-1], seed)
    for cell in {row.cell for row in replaced} - {row.cell for row in store.runs()}:
        store.remove_cell(cell)
    return written


def _new_id(run: LoggedRun, taken: set[str]) -> str:
    text = json.dumps([run.arch, run.env, run.identity, run.curve.return_mean.tolist()])
    # Two seeds can have the same returns throughout.
    digests = ("i" + hashlib.sha256((text + " " * copy).encode()).hexdigest()[:15] for copy in count())
    return next(run_id for run_id in digests if run_id not in taken)


def _put(store: Store, run: LoggedRun, run_id: str, seed: int) -> None:
    store.append_cell(run.cell, CellInfo(arch_family=run.arch, env_family=run.env))
    # A report keeps the runs of two folders apart if `config` differs.
    config = {"import": run.reading, "settings": run.settings, **({"evaluation": True} if run.evaluation else {})}
    origin = {key: getattr(run, key) for key in _ORIGIN.split()}
    origin |= {"log": str(run.path), "continued_in": [[str(log)] for log in run.continued_in]}
    row = {"run_id": run_id, "seed": seed, "arch": run.arch, "env": run.env, "phase": "test", "trial": 0}
    row |= {"status": run.status, "source": "imported", "seconds": float(run.curve.seconds.max())}
    if run.status == "done":
        row |= {"score": run.score, "auc": run.auc if run.has_steps else None}
    else:
        row["error"] = "Its returns turned to NaN." if run.status == "diverged" else "Its log ends early."
    if run.has_steps:
        row["steps"] = run.steps
        store.add_curve(run_id, CURVE_COLUMNS, run.curve[CURVE_COLUMNS].itertuples(index=False))
    else:  # no curve, since a report would draw these counts as steps
        origin["points"] = json.loads(run.curve[CURVE_COLUMNS].to_json(orient="values", double_precision=15))
    store.put("runs", [row | {"config": config, "machine": origin}])


def _declare_ranges(store: Store, envs: set[str], given: Range | None, ranges: dict, options: Options) -> bool:
    """Every imported cell carries its environment's range. Returns whether any cell changed."""
    runs, changed = store.runs(source="imported", superseded=False), False
    imported = {run.cell for run in runs}
    for (arch, env), info in store.cells().items():
        wanted = given if given and env in envs else ranges.get(env)
        if (arch, env) in imported and wanted != info.score_range:
            store.update_cell((arch, env), info.model_copy(update={"score_range": wanted}))
            changed = True
        elif given and env in envs and info.score_range not in (None, given):
            raise InputError(f"The sweep in {store.folder} gives {env} another score range. Leave --score-range out.")
    for run in (run for run in runs if run.env in envs):
        if given and len(envs) > 1:
            options.note("One --score-range was given to several environments", run.env)
        if given and run.score is not None and not np.isclose(np.clip(run.score, *given), run.score):
            options.note("--score-range does not hold every score", f"{run.arch} on {run.env}")
    return changed
