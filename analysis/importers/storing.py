"""Logged runs into a store, each only once."""

import hashlib
import json
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from analysis.cells import CellInfo
from analysis.errors import InputError
from analysis.importers.continuing import continuation_warning, goes_on_from
from analysis.importers.curves import CURVE_COLUMNS, agree, joined
from analysis.importers.labels import run_folder
from analysis.importers.logs import LoggedRun, Warn
from analysis.importers.placing import placed
from analysis.importers.ranges import declare_ranges, declared_ranges
from analysis.importers.stored import StoredRun, cell_of, config_of, copies_of, origin_of, stored_runs
from analysis.store import Store, writing


def store_runs(
    runs: Iterable[LoggedRun],
    out: Path,
    command: str,
    options: Mapping[str, Any],
    *,
    score_range: tuple[float, float] | None = None,
    warn: Warn = warnings.warn,
) -> Counter[str]:
    """All of them or, after an error, none. Counts the runs that were `added`, `updated` and `unchanged`."""
    with writing(out) as store:
        ranges = declared_ranges(store)
        job = _Import(store, command, options, cache(warn))
        outcomes = job.add_all(list(runs))
        if declare_ranges(store, job.envs, score_range, ranges, warn):
            job.launch()
    return outcomes


class _Import:
    def __init__(self, store: Store, command: str, options: Mapping[str, Any], warn: Warn) -> None:
        self.store, self.options, self.warn = store, options, warn
        self.launch = cache(lambda: store.add_launch(command, _versions(), {}))
        self.stored = dict.fromkeys(stored_runs(store))  # a set that keeps its order
        self.envs: set[str] = set()

    def add_all(self, runs: list[LoggedRun]) -> Counter[str]:
        # Copies are found first, because a stored run that is about to be replaced is no reason to rename another.
        # Each is claimed by one run, and first by a run of its own cell.
        others = list(self.stored)
        copies: dict[int, list[StoredRun]] = {}
        cells = {cell_of(old.run) for old in others}
        for index, run in sorted(enumerate(runs), key=lambda pair: cell_of(pair[1]) not in cells):
            copies[index] = copies_of(run, self.options, others)
            others = [old for old in others if old not in copies[index]]
        outcomes: Counter[str] = Counter()
        for index, run in enumerate(runs):
            others = [old for old in others if old in self.stored]
            outcomes[self._add(placed(run, self.options, copies[index], others, self.warn), copies[index], others)] += 1
        self._warn_of_leftovers(runs, others)
        return outcomes

    def _add(self, run: LoggedRun, copies: list[StoredRun], others: list[StoredRun]) -> str:
        self.envs.add(run.env)
        if self.store.runs(arch=run.arch, env=run.env, source="trained", superseded=False):
            raise InputError(
                f"{self.store.folder} holds trained runs of {run.arch} on {run.env}. Choose another --arch."
            )
        in_cell = [old for old in self.stored if cell_of(old.run) == cell_of(run)]
        copies = [old for old in copies if old in self.stored] or copies_of(run, self.options, in_cell)
        if len(copies) == 1 and cell_of(copies[0].run) == cell_of(run) and _holds_all_of(copies[0].run, run):
            return "unchanged"
        for old in copies:
            if len(old.run.parts) > len(run.parts) or _holds_all_of(old.run, run):
                run = self._spliced(old, run)
        for old in [old for old in in_cell if old in others and old not in copies and old.options == self.options]:
            for later, earlier in ((run, old.run), (old.run, run)):
                if goes_on_from(later, earlier):
                    self.warn(continuation_warning(later, earlier))
                    run, copies = self._spliced(old, run), [*copies, old]
                    break
        self._put(run, copies)
        return "updated" if copies else "added"

    def _spliced(self, old: StoredRun, run: LoggedRun) -> LoggedRun:
        """The stored run, with the stretch that `run` covers read anew."""
        if old.options != self.options:
            raise InputError(
                f"{run.path} is part of a stored run that was read with other options. Import all its parts "
                f"together, from {old.run.path.parent} on."
            )
        curve, per_episode = old.run.curve, bool(run.per_episode)
        before, after = curve[curve.steps < run.curve.steps.iloc[0]], curve[curve.steps > run.steps]
        whole = joined(joined(before, run.curve, per_episode=per_episode), after, per_episode=per_episode)
        ordered = [*old.run.parts, *run.parts] if len(before) else [*run.parts, *old.run.parts]
        first, *rest = {part.identity: part for part in ordered}.values()
        return replace(run, curve=whole, path=Path(first.log), identity=first.identity, continued_in=tuple(rest))

    def _put(self, run: LoggedRun, replaced: list[StoredRun]) -> None:
        for old in replaced:
            self._remove(old, run)
        kept = next((old for old in replaced if cell_of(old.run) == cell_of(run)), None)
        new = StoredRun(kept.run_id, kept.seed, self.options, run) if kept else self._new(run)
        self.stored[new] = None
        self.store.append_cell(cell_of(run), CellInfo(arch_family=run.arch, env_family=run.env))
        row = {"run_id": new.run_id, "seed": new.seed, "arch": run.arch, "env": run.env, "phase": "test", "trial": 0}
        row |= {"status": "done", "source": "imported", "steps": run.steps, "score": run.score, "auc": run.auc}
        row |= {"seconds": float(run.curve.seconds.max()), "launch": self.launch()}
        self.store.put("runs", [row | {"config": config_of(run, self.options), "machine": origin_of(run)}])
        self.store.add_curve(new.run_id, CURVE_COLUMNS, run.curve[CURVE_COLUMNS].itertuples(index=False))

    def _new(self, run: LoggedRun) -> StoredRun:
        taken = {old.seed for old in self.stored if cell_of(old.run) == cell_of(run)}
        seed = min(set(range(len(taken) + 1)) - taken) if run.seed is None else run.seed
        run_id = _digest([run.arch, run.env, run.identity, run.curve.return_mean.tolist()])
        while any(old.run_id == run_id for old in self.stored):  # two seeds can have the same returns throughout
            run_id = _digest(run_id)
        return StoredRun(run_id, seed, self.options, run)

    def _remove(self, old: StoredRun, successor: LoggedRun) -> None:
        del self.stored[old]
        self.store.delete_runs([old.run_id])
        if cell_of(old.run) != cell_of(successor):
            self.warn(
                f"Logs that were stored as {old.run.arch} on {old.run.env} are now {successor.arch} on {successor.env}."
            )
            if not self.store.runs(arch=old.run.arch, env=old.run.env):
                self.store.remove_cell(cell_of(old.run))

    def _warn_of_leftovers(self, runs: list[LoggedRun], others: list[StoredRun]) -> None:
        """Stored runs that this import did not replace, though they come from the same logs."""
        by_identity = {run.identity: run for run in runs if not run.named_seed}
        by_folder = {run_folder(run.path): run for run in runs if run.started}
        for old in (old for old in others if old in self.stored):
            twin = by_identity.get(old.run.identity)
            if not (twin and agree(twin.curve, old.run.curve)):
                twin = by_folder.get(run_folder(old.run.path)) if old.from_first_release else None
            if twin:
                self.warn(
                    f"The store also holds {old.run.path} as a run of {old.run.arch} on {old.run.env}, which may be "
                    f"the same run as {twin.path}. Import into a new folder to count it once."
                )


def _holds_all_of(old: LoggedRun, run: LoggedRun) -> bool:
    covered = old.curve.steps.iloc[0] <= run.curve.steps.iloc[0] and run.steps <= old.steps
    return covered and old.per_episode == run.per_episode and agree(old.curve, run.curve)


def _digest(value: Any) -> str:
    return "i" + hashlib.sha256(json.dumps(value).encode()).hexdigest()[:15]


def _versions() -> dict[str, str]:
    try:
        return {"memsweep": version("memsweep")}
    except PackageNotFoundError:  # run from a clone that was never installed
        return {}
