"""Writes what happens to each run into the results folder: the store, the policies, the dashboards and the log.

A job's start and each of its updates are one commit, so the store is fit to resume from whenever the driver is killed.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, fields
from operator import attrgetter
from pathlib import Path
from typing import Any

from analysis.cells import SIZE_KEYS, SearchKey
from analysis.files import claim, replace_file
from analysis.rules import Draw, area_under_curve
from analysis.store import Checkpoint, Store
from analysis.text import compact, settings
from archs.saved_code import digests_of
from sweeps import machine
from sweeps.engines.protocol import Progress
from sweeps.search import added, resume
from sweeps.search.added import POLICY_FOLDER
from sweeps.search.dashboards import CURVE_FILES, STUDIES_NAME, Dashboards
from sweeps.search.logs import LOG_PATH, log
from sweeps.search.options import LaunchOptions
from sweeps.search.protocol import Plan, SearchPlan, read_stored_runs
from sweeps.search.training import Outcome, RunUpdate
from sweeps.space import Space
from sweeps.spec import RunSpec

_POINT_COLUMNS = [field.name for field in fields(Progress)]


def growing_files(space: Space) -> list[str]:
    """Patterns of what a sweep writes besides its store, its code and its report."""
    studies = [STUDIES_NAME] if any(cell.info.trials for cell in space.cells) else []
    return [LOG_PATH, f"{LOG_PATH}.1", CURVE_FILES, f"{POLICY_FOLDER}/r{'[0-9a-f]' * 15}/*", *studies]


def describe(spec: RunSpec, draw: Draw) -> str:
    role = f"trial {spec.trial}" if spec.phase == "search" else f"test seed {spec.seed}"
    if spec.phase == "screen":
        shape = settings({key: draw[key] for key in SIZE_KEYS if key in draw})
        role = f"{compact(spec.config.steps)} steps{f' with {shape}' * bool(shape)}"
    return f"{spec.arch} on {spec.env}, {f'search {spec.repeat}, ' * bool(spec.repeat)}{role}"


class Recorder:
    def __init__(
        self, store: Store, space: Space, plans: Sequence[SearchPlan], options: LaunchOptions, command: str
    ) -> None:
        """Takes the folder over from earlier launches and tells the plans of their runs. May raise InputError."""
        changes = resume.find_changes(store, space, plans, options)
        claim(store.folder, growing_files(space))
        self.notes = changes.notes
        self._launch = store.add_launch(command, machine.versions(), machine.hardware(), self.notes)
        resume.apply_changes(store, self._launch, space, changes, options)
        self._store, self._copy = store, store.meta()["code_copy"]
        self._digests, self._fingerprints = digests_of(space.user_files), space.fingerprints
        self.runs_started = 0
        store.interrupt_running()
        self.follow(space, plans)

    def follow(self, space: Space, plans: Sequence[SearchPlan]) -> None:
        """From now on the folder holds this space's cells, and runs belong to these plans."""
        resume.put_cells(self._store, space)
        self._searches = {plan.key: plan for plan in plans}
        self._plans: dict[SearchKey, Plan] = dict(self._searches)
        read_stored_runs(self._store, plans)
        for plan in plans:
            self._settle(plan)
        self._store.commit()
        self._dashboards = Dashboards(self._store, plans)

    def follow_screen(self, plans: Sequence[Plan]) -> None:
        """A screen's failed runs are tried again, since one may have stopped the last launch."""
        self._plans = {plan.key: plan for plan in plans}
        for run in self._store.runs(phase="screen"):
            if run.search in self._plans and run.status != "failed":
                self._plans[run.search].read(self._store, run)

    def set_rounds(self, space: Space, new_plans: Sequence[SearchPlan] = ()) -> None:
        """The space now has another number of searches."""
        for cell in space.cells:
            self._store.update_cell(cell.key, cell.info)
        self._store.set_meta(search=space.search.model_dump(mode="json"))
        self._add_plans(new_plans)

    def add_cells(self, space: Space, new_plans: Sequence[SearchPlan]) -> None:
        """The space now has further cells, which have no runs yet."""
        resume.put_cells(self._store, space)
        self._store.commit()
        self._add_plans(new_plans)

    def _add_plans(self, plans: Sequence[SearchPlan]) -> None:
        for plan in plans:
            self._searches[plan.key] = self._plans[plan.key] = plan
        self._dashboards.add_studies(plans)

    def start(self, specs: Sequence[RunSpec]) -> list[Checkpoint | None]:
        """Mark the runs as running. Returns the checkpoint from which each goes on, if it has one."""
        checkpoints = list(map(self._start, specs))
        self.runs_started += len(specs)
        self._store.commit()
        for spec in specs:
            self._dashboards.begin_curve(self._store.run(spec.run_id))
        return checkpoints

    def record(self, updates: Sequence[tuple[RunSpec, RunUpdate]]) -> None:
        """Store the runs' progress. If a run has ended, its plan learns the result."""
        for spec, update in updates:
            self._record(spec, update)
        for search in {spec.search for spec, update in updates if update.outcome and spec.phase == "search"}:
            self._settle(self._searches[search])
            self._dashboards.extend_study(self._searches[search])
        self._store.commit()
        for spec, update in updates:
            self._dashboards.extend_curve(spec.run_id, update.points, last=update.outcome is not None)

    def add_evaluations(self, space: Space, options: LaunchOptions, scratch: Path) -> None:
        """Those that the space asks for, and that runs which finished earlier lack."""
        added.evaluate(self._store, space, options, scratch)

    def interrupt(self, run_ids: Iterable[str]) -> None:
        for run_id in run_ids:
            self._store.update_run(run_id, status="interrupted")
        self._store.commit()

    def _settle(self, plan: SearchPlan) -> None:
        """Once a search is over, set aside what it trained for finalists and a winner that later trials replaced."""
        if plan.search_over:
            arch, env, repeat = plan.key
            for seed in plan.finalist_seeds:
                runs = self._store.runs(arch=arch, env=env, repeat=repeat, phase="search", seed=seed)
                self._store.supersede(run for run in runs if run.trial not in plan.finalists)
            self._store.set_winner(plan.key, plan.winner)

    def _start(self, spec: RunSpec) -> Checkpoint | None:
        store, run_id, plan = self._store, spec.run_id, self._plans[spec.search]
        if not store.runs(run_id=run_id):
            draw = plan.draws[spec.trial]
            row = spec.model_dump(include={"arch", "env", "repeat", "phase", "trial", "seed"})
            row |= {"run_id": run_id, "config": plan.cell.spelled_out(spec.config), "draw": draw}
            store.put("runs", [row | {"status": "running", "launch": self._launch}])
        checkpoint = store.checkpoint(run_id)
        steps = checkpoint.steps if checkpoint else 0
        store.restart_run(run_id, steps)
        log.info("%s starts at step %d: %s", run_id, steps, describe(spec, plan.draws[spec.trial]))
        return checkpoint

    def _record(self, spec: RunSpec, update: RunUpdate) -> None:
        store, run_id = self._store, spec.run_id
        store.add_curve(run_id, _POINT_COLUMNS, map(attrgetter(*_POINT_COLUMNS), update.points))
        if update.machine is not None:
            store.update_run(run_id, params=update.params, machine=update.machine)
        if update.points:
            last = update.points[-1]
            store.update_run(run_id, steps=last.steps, seconds=last.seconds)
            if update.checkpoint is not None:
                store.save_checkpoint(run_id, Checkpoint(last.steps, update.checkpoint))
        if update.outcome is not None:
            self._finish(spec, update.outcome)
            self._plans[spec.search].read(store, store.run(run_id))

    def _finish(self, spec: RunSpec, outcome: Outcome) -> None:
        store, run_id = self._store, spec.run_id
        store.put("evaluations", ({"run_id": run_id, **asdict(extra)} for extra in outcome.extras))
        store.delete_checkpoint(run_id)
        store.update_run(
            run_id,
            status=outcome.status,
            score=outcome.score,
            auc=area_under_curve(store.curve(run_id, "steps", "return_mean")) if outcome.status == "done" else None,
            error=outcome.error,
            policy=self._save_policy(spec, outcome.policy_files) if outcome.policy_files else None,
            notes=outcome.notes,
        )
        log.info("%s ended as %s: %s", run_id, outcome.status, outcome.traceback or outcome.error or outcome.score)

    def _save_policy(self, spec: RunSpec, files: dict[str, bytes]) -> str:
        """The files reach the disk before the row that names them does."""
        relative = f"{POLICY_FOLDER}/{spec.run_id}"
        origin = {"spec": spec.model_dump(mode="json", by_alias=True, exclude={"plain"})} | self._origin(spec.env)
        for name, content in (files | {"origin.json": json.dumps(origin, indent=2).encode()}).items():
            replace_file(self._store.folder / relative / name, content, durable=True)
        return relative

    def _origin(self, env: str) -> dict[str, Any]:
        """What lets a policy find its code, and notice another environment, wherever its folder is moved."""
        code = self._copy and {"copy": f"../../{self._copy}", "files": self._digests}
        return {"code": code, "fingerprint": self._fingerprints.get(env)}
