"""The sweep without Ray: it hands out jobs, stores what comes back, and asks each cell's plan what follows."""

import time
from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from sweeps.activity import Stage
from sweeps.engines.protocol import Progress
from sweeps.search.backlog import Backlog
from sweeps.search.dashboards import Dashboards
from sweeps.search.ledger import Ledger, recall
from sweeps.search.logs import log
from sweeps.search.messages import Job, Outcome, SweepStopped, Update
from sweeps.search.plan import CellPlan
from sweeps.search.resources import Demand
from sweeps.search.standing import runs_of
from sweeps.search.trials import CellKey
from sweeps.space import Space
from sweeps.spec import RunSpec

RETRIES = 2


@dataclass
class ActiveRun:
    spec: RunSpec
    started: float
    resumed: bool
    latest: Progress | None = None
    stage: Stage = Stage.STARTING


class Coordinator:
    def __init__(
        self, space: Space, plans: Sequence[CellPlan], ledger: Ledger, gpus_per_run: float = 0, local: bool = True
    ) -> None:
        self.plans = {plan.key: plan for plan in plans}
        self.backlog = Backlog()
        self.active: dict[str, ActiveRun] = {}
        self.ended: list[tuple[ActiveRun, Outcome]] = []  # until the display takes them
        self.unfinished = dict(self.plans)
        self.gpus_per_run = gpus_per_run
        self._space = space
        self._ledger = ledger
        self._local = local
        self._working_folder = str(Path.cwd())
        self._deaths: Counter[str] = Counter()
        self._dashboards = Dashboards(ledger.store)
        ledger.interrupt_all()
        for plan in plans:
            for run in runs_of(ledger.db, plan.key):
                recall(ledger.db, plan, run)
            self._move_on(plan)
        ledger.store.commit()
        self._dashboards.rebuild(plans)

    def start_job(
        self,
        demand: Demand,
        compiled_here: Collection[Hashable] = (),
        compiled_elsewhere: Collection[Hashable] = (),
        workers: int = 1,
    ) -> Job | None:
        # A few cells go abreast, the one with most left first: enough that no worker waits for a batch to end, and
        # so few that a winner's program is still compiled when its test runs start.
        abreast = set(islice(self.unfinished, 2 * workers))

        def urgency(cell: CellKey) -> tuple[bool, int]:
            return (True, self.plans[cell].search_runs_left) if cell in abreast else (False, 0)

        spec = self.backlog.take(demand, compiled_here, compiled_elsewhere, urgency)
        if spec is None:
            return None
        plan = self.plans[spec.arch, spec.env]
        steps, checkpoint = self._ledger.begin(plan, spec)
        self._move_on(plan)
        self._ledger.store.commit()
        self._dashboards.begin_curve(spec.run_id)
        self.active[spec.run_id] = ActiveRun(spec, time.monotonic(), resumed=steps > 0)
        log.info("%s starts at step %d: %s", spec.run_id, steps, describe(spec))
        job = Job(
            spec,
            self._space.checkpoint_seconds,
            checkpoint,
            bars=tuple(bar for bar in plan.bars(spec) if bar[0] > steps),
            user_files=self._space.user_files,
            needs_gpu=demand.gpus > 0,
            stall_seconds=self._space.stall_seconds,
        )
        if self._local:
            return replace(job, space_folder=str(self._space.folder), working_folder=self._working_folder)
        return job

    def record(self, run_id: str, update: Update) -> None:
        if update.stop is not None:
            raise SweepStopped(update.stop)
        if update.lost is not None:
            self.lose(run_id, update.lost)
            return
        run = self.active[run_id]
        run.stage = update.stage
        self._ledger.advance(run_id, update)
        if update.points:
            run.latest = update.points[-1]
        plan = self.plans[run.spec.arch, run.spec.env]
        if update.outcome is not None:
            self._finish(plan, run, update.outcome)
        self._ledger.store.commit()
        self._dashboards.extend_curve(run_id, update.points, last=update.outcome is not None)
        self._dashboards.extend_study(plan)

    def lose(self, run_id: str, reason: str) -> None:
        """The run's process died."""
        self._deaths[run_id] += 1
        log.warning("%s lost its process (%s)", run_id, reason)
        if self._deaths[run_id] > RETRIES:
            error = f"Its process died {RETRIES + 1} times. {reason}"
            self.record(run_id, Update(outcome=Outcome("failed", error=error)))
        else:
            self._ledger.interrupt(run_id)
            self._ledger.store.commit()
            self._enqueue(self.active.pop(run_id).spec)

    def _finish(self, plan: CellPlan, run: ActiveRun, outcome: Outcome) -> None:
        run_id = run.spec.run_id
        self._ledger.finish(run.spec, outcome)
        db = self._ledger.db
        recall(db, plan, db.execute("SELECT * FROM runs WHERE run_id = ?", [run_id]).fetchone())
        del self.active[run_id]
        self.ended.append((run, outcome))
        log.info("%s ended as %s: %s", run_id, outcome.status, outcome.traceback or outcome.error or outcome.score)
        self._move_on(plan)

    def _move_on(self, plan: CellPlan) -> None:
        was_over = plan.search_over
        for spec in plan.release(self.backlog.per_cell[plan.key]):
            self._enqueue(spec)
        if plan.search_over and not was_over:
            self._ledger.crown(plan)
        if not plan.runs_left:
            self.unfinished.pop(plan.key, None)

    def _enqueue(self, spec: RunSpec) -> None:
        self.backlog.add(spec, Demand.of(spec.config, self.gpus_per_run))


def describe(spec: RunSpec) -> str:
    role = f"trial {spec.trial}" if spec.phase == "search" else f"test seed {spec.seed}"
    return f"{spec.arch} on {spec.env}, {role}"
