"""Evaluations that a space asks for after its test runs have finished. Their saved policies play them.

These are `test_args`, `test.memory_length` and `test.memory_probe`. A finished run keeps its id and its config.
"""

import json
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

from analysis.errors import SweepStopped
from analysis.store import Store, StoredRun, StoreReader
from analysis.text import counted, listing
from archs.definitions import pickles_of
from sweeps.search.logs import LOG_PATH, log
from sweeps.search.options import LaunchOptions
from sweeps.search.training import Assignment, Job, Outcome
from sweeps.search.worker import Worker
from sweeps.space import Cell, Space
from sweeps.spec import RunConfig, RunSpec, label_of

POLICY_FOLDER = "policies"
_ATTENTION = {"memory_length", "num_heads"}  # the options of a core that has a window to change


def spec_of(run: StoredRun, config: RunConfig) -> RunSpec:
    place = {key: getattr(run, key) for key in ("arch", "env", "repeat", "phase", "trial", "seed")}
    return RunSpec(**place, config=config)


def as_trained(config: RunConfig, run: StoredRun) -> RunConfig:
    """With the evaluations that the run was made with, which are part of its id."""
    stored = json.loads(run.config)
    extras = stored.get("evaluation", {})
    return _with_evaluations(
        config, stored.get("env", {}).get("test_args", {}), extras.get("memory_length", ()), extras.get("memory_probe")
    )


def _with_evaluations(config: RunConfig, test_args: dict, windows: list[int], probe: bool | None) -> RunConfig:
    evaluation = config.evaluation.model_copy(update={"memory_length": tuple(windows), "memory_probe": bool(probe)})
    env = config.env.model_copy(update={"test_args": test_args})
    return config.model_copy(update={"env": env, "evaluation": evaluation})


def lacking(store: StoreReader, space: Space) -> dict[str, Assignment]:
    """By id, the test runs that count and lack an evaluation, each with a config that asks for no others."""
    found = {}
    for cell in space.cells:
        for run in store.runs(arch=cell.arch, env=cell.env, phase="test", status="done", superseded=False):
            if run.source == "trained" and (config := _lacked(cell, run, store.evaluated(run.run_id))):
                folder = store.folder.resolve() / POLICY_FOLDER / run.run_id
                spec = spec_of(run, config).model_copy(update={"habits": cell.behaviour.habits})
                found[run.run_id] = Assignment(spec, policy=folder)
    return found


def _lacked(cell: Cell, run: StoredRun, has: set[tuple[str, str]]) -> RunConfig | None:
    config = cell.config(json.loads(run.draw))
    if as_trained(config, run).identity() == config.identity():
        return None
    changes = [each for each in config.env.test_changes() if ("test_args", label_of(each)) not in has]
    windows = config.evaluation.memory_length if cell.core_defaults.keys() >= _ATTENTION else ()
    lengths = [length for length in windows if ("memory_length", str(length)) not in has]
    probe = config.evaluation.memory_probe and ("memory_wipe", "1") not in has
    if not (changes or lengths or probe):
        return None
    return _with_evaluations(config, {"grid": changes} if changes else {}, lengths, probe)


def _has_policy(run: Assignment) -> bool:
    return run.policy is not None and run.policy.is_dir()


def disclosures(store: StoreReader, space: Space) -> list[str]:
    """Sentences for the report."""
    runs = lacking(store, space).values()
    notes = []
    if count := sum(map(_has_policy, runs)):
        notes.append(
            f"Evaluations were added to {counted(count, 'test run')} after scores were known, and played by their "
            "saved policies."
        )
    if cells := dict.fromkeys(f"{run.spec.arch} on {run.spec.env}" for run in runs if not _has_policy(run)):
        notes.append(f"Test runs without a saved policy lack the evaluations that were added later: {listing(cells)}.")
    return notes


def evaluate(store: Store, space: Space, options: LaunchOptions, scratch: Path) -> None:
    """One policy after another on this machine's CPU, with a commit after each. Raises SweepStopped if one fails."""
    runs = {run_id: run for run_id, run in lacking(store, space).items() if _has_policy(run)}
    if not runs:
        return
    with closing(Worker(scratch / "added", {"CUDA_VISIBLE_DEVICES": ""}, log)) as worker:
        for run_id in sorted(runs, key=lambda run_id: runs[run_id].spec.config.shape_key()):
            job = Job(
                (runs[run_id],),
                space.checkpoint_seconds,
                backend=options.backend,
                user_files=space.user_files,
                definitions=pickles_of(space.references),
                stall_seconds=space.stall_seconds,
                space_folder=str(space.folder),
                working_folder=str(Path.cwd()),
            )
            outcome = _outcome(worker, job)
            if outcome.status != "done":
                log.info("%s could not be evaluated: %s", run_id, outcome.traceback or outcome.error)
                raise SweepStopped(
                    f"The policy in {runs[run_id].policy} could not play the added evaluations. {outcome.error} "
                    f"Its scores are as they were, and {store.folder / LOG_PATH} may say more."
                )
            extras = [{"run_id": run_id, **asdict(extra)} for extra in outcome.extras if extra.kind != "info"]
            store.put("evaluations", extras)
            store.add_notes(run_id, outcome.notes)
            store.commit()


def _outcome(worker: Worker, job: Job) -> Outcome:
    worker.assign(job)
    while not (update := worker.advance()).is_last:
        pass
    ended = (run.outcome for run in update.runs.values() if run.outcome)
    return next(ended, Outcome("failed", error=update.lost))
