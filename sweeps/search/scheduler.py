"""The scheduler decides what runs next: how many workers there are, and which runs each of them gets.

Its choices affect speed and never results, which each `Plan` alone decides. It knows nothing of Ray: `tune.py`
calls `set_nodes`, `open_slot`, `claim`, `report` and `lose`.

A slot is one Tune trial, which does one job. It is opened with only a request for resources, and gets its job once
its worker is up. By then we know which programs that worker has compiled. And a worker with nothing to do can wait for
a batch of trials to end, instead of being shut down.
"""

import math
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from analysis.cells import CellKey, SearchKey
from analysis.errors import SweepStopped
from archs.definitions import pickles_of
from sweeps.activity import Stage
from sweeps.backends import DEFAULT_BACKEND
from sweeps.engines import ENGINES
from sweeps.engines.protocol import Progress
from sweeps.search.logs import log
from sweeps.search.options import LaunchOptions
from sweeps.search.protocol import Plan
from sweeps.search.recorder import Recorder, describe
from sweeps.search.resources import Capacity, Node, ResourceRequest, check_memory, pack_size
from sweeps.search.training import Assignment, Job, Outcome, RunUpdate, Update
from sweeps.search.worker import WorkerState
from sweeps.space import Space
from sweeps.spec import RunSpec

RETRIES = 2  # of a run whose process dies
MOST_FAILED_STARTS = 8
IDLE_SECONDS = 120
MOST_QUEUED_RUNS = 32  # of one search, or a whole pack if that is more


@dataclass
class Slot:
    request: ResourceRequest
    shapes: tuple[str, ...] = ()  # those that its worker has compiled, or is about to
    run_ids: tuple[str, ...] = ()
    ready_since: float | None = None  # None until its worker is up


@dataclass
class ActiveRun:
    spec: RunSpec
    name: str
    resumed: bool
    share: float  # of its worker
    started: float = field(default_factory=time.monotonic)
    latest: Progress | None = None
    stage: Stage = Stage.STARTING

    @property
    def cell(self) -> CellKey:
        return self.spec.arch, self.spec.env


class RunGroup(NamedTuple):
    """Runs between which the scheduler has no preference. Those of one shape share a compiled program."""

    search: SearchKey
    phase: str
    shape: str
    round: int
    pack: int  # the most places that it may have
    alone: bool  # whether each must have a pack to itself

    def packs_with(self, other: "RunGroup") -> bool:
        return self._replace(search=other.search, round=other.round) == other


class RunQueue:
    """The runs that are ready to start."""

    def __init__(self) -> None:
        self._groups: dict[ResourceRequest, dict[RunGroup, deque[RunSpec]]] = defaultdict(dict)
        self.per_search: Counter[SearchKey] = Counter()
        self.per_request: Counter[ResourceRequest] = Counter()

    def add(self, spec: RunSpec, request: ResourceRequest, group: RunGroup) -> None:
        self._groups[request].setdefault(group, deque()).append(spec)
        self.per_search[group.search] += 1
        self.per_request[request] += 1

    @property
    def earliest_round(self) -> int:
        return min((group.round for groups in self._groups.values() for group in groups), default=0)

    def best(self, request: ResourceRequest, priority: Callable[[RunGroup, int], Any]) -> RunGroup | None:
        """The group with the highest priority, which may depend on its number of runs."""
        groups = self._groups[request]
        return max(groups, key=lambda each: priority(each, len(groups[each])), default=None)

    def take(self, request: ResourceRequest, first: RunGroup, places: int) -> list[RunSpec]:
        """A group's oldest runs. Other searches' runs fill any places that are left."""
        groups = self._groups[request]
        specs: list[RunSpec] = []
        for group in dict.fromkeys([first, *filter(first.packs_with, groups)]):
            while groups[group] and len(specs) < places:
                specs.append(groups[group].popleft())
                self.per_search[group.search] -= 1
            if not groups[group]:
                del groups[group]
        self.per_request[request] -= len(specs)
        return specs


class Scheduler:
    def __init__(
        self,
        space: Space,
        recorder: Recorder,
        options: LaunchOptions,
        on_change: Callable[[], None],
        round_of: Callable[[RunSpec], int],
    ) -> None:
        """`on_change` is called when runs have started or ended, and may add plans. Earlier rounds go first."""
        self.plans: dict[SearchKey, Plan] = {}
        self.unfinished: dict[SearchKey, Plan] = {}
        self._on_change, self._round_of = on_change, round_of
        self.active: dict[str, ActiveRun] = {}
        self.ended: list[tuple[ActiveRun, Outcome]] = []  # until the display takes them
        self.slots: dict[str, Slot] = {}  # by the id of the Tune trial
        self._space, self.recorder, self.options = space, recorder, options
        self._pack_sizes = dict[SearchKey, int]()
        self._queue = RunQueue()
        self._just_freed: list[Slot] = []
        self._deaths: Counter[str] = Counter()
        self._failed_starts = 0
        self._capacity = Capacity(options)

    def add(self, plans: Iterable[Plan]) -> None:
        """New plans, or known ones that may have more runs to give."""
        for plan in plans:
            self.plans[plan.key] = plan
            if plan.runs_left:
                self.unfinished[plan.key] = plan
                self._capacity.expect_cell(plan.cell)
                self._pack_sizes[plan.key] = pack_size(plan.cell, plan.most_runs_ready, self.options)
                self._fill_queue(plan)

    def withdraw(self) -> None:
        """No queued run is to start."""
        self._queue = RunQueue()

    def forget_plans(self) -> None:
        self.plans.clear()
        self.unfinished.clear()
        self._pack_sizes.clear()

    @property
    def is_short_of_work(self) -> bool:
        """Whether the queue could fill no pack of each cell. Without packs, whether it is empty."""
        pack = max(self._pack_sizes.values(), default=1)
        return self._queue.per_request.total() <= (pack - 1) * len(self._space.cells)

    # Slots: what Tune asks and tells.

    def set_nodes(self, nodes: Sequence[Node]) -> None:
        if nodes and not self._capacity.nodes:
            for plan in self.unfinished.values():
                check_memory(plan.cell, nodes, self.options)
        self._capacity.set_nodes(nodes)

    def open_slot(self, slot_id: str) -> ResourceRequest | None:
        """What a new slot asks for, if one is wanted and fits."""
        slot = self._wanted_slot()
        if slot is None:
            return None
        self.slots[slot_id] = slot
        return slot.request

    def claim(self, slot_id: str, worker: WorkerState) -> Job | None:
        """A job for the slot's worker. Without one the worker waits, unless this has closed its slot."""
        slot = self.slots[slot_id]
        slot.shapes = worker.shapes
        if slot.ready_since is None:
            slot.ready_since, self._failed_starts = time.monotonic(), 0
        if job := self.start_job(slot.request, worker):
            slot.run_ids = tuple(run.spec.run_id for run in job.runs)
            slot.shapes += (job.config.shape_key(),)
            return job
        others_need_the_room = any(self._queue.per_request.values())
        if others_need_the_room or time.monotonic() - slot.ready_since > IDLE_SECONDS:
            del self.slots[slot_id]
        return None

    def report(self, slot_id: str, update: Update) -> None:
        slot = self.slots[slot_id]
        self._capacity.expect_memory(slot.request, update.resident_bytes)
        if update.stop is not None:
            raise SweepStopped(update.stop)
        if update.lost is None:
            self.record(update)
            for run in filter(None, map(self.active.get, slot.run_ids)):
                run.stage = update.stage
        else:
            self._retry(slot, update.lost)
        if update.is_last:
            self._just_freed.append(self.slots.pop(slot_id))

    def lose(self, slot_id: str, reason: str) -> None:
        """The slot's worker died, or never started."""
        slot = self.slots.pop(slot_id, None)
        if slot is None:
            return
        if slot.run_ids:
            self._retry(slot, reason)
        elif slot.ready_since is None:
            self._failed_starts += 1
            if self._failed_starts > max(MOST_FAILED_STARTS, 2 * len(self.slots)):
                raise SweepStopped("Ray's workers do not start. Every node needs this version of memsweep installed.")

    def _wanted_slot(self) -> Slot | None:
        taken = [slot.request for slot in self.slots.values()]
        if self._just_freed:  # Tune shuts a worker down, with its compiled programs, unless a slot asks for it now
            freed = self._just_freed.pop()
            if self.unfinished and self._capacity.has_room(freed.request, taken):
                return Slot(freed.request, freed.shapes)
        waiting_slots = Counter(slot.request for slot in self.slots.values() if not slot.run_ids)
        for request in self._queue.per_request - waiting_slots:
            if self._capacity.has_room(request, taken):
                return Slot(request)
        return None

    # Runs: from the queue to the store.

    def start_job(self, request: ResourceRequest, worker: WorkerState) -> Job | None:
        """Start the queued runs that suit the worker best."""
        group = self._queue.best(request, self._priority_for(worker))
        if group is None:
            return None
        pack = pack_size(self.plans[group.search].cell, group.pack, self.options, worker.gpu_bytes)
        specs, runs = self._queue.take(request, group, 1 if group.alone else pack), []
        for spec, checkpoint in zip(specs, self.recorder.start(specs), strict=True):
            name = describe(spec, self.plans[spec.search].draws[spec.trial])
            self.active[spec.run_id] = ActiveRun(spec, name, resumed=checkpoint is not None, share=1 / len(specs))
            thresholds = self.plans[spec.search].pruning_thresholds(spec)
            how = {"plain": self.options.plain, "habits": self.plans[spec.search].cell.behaviour.habits}
            run = Assignment(spec.model_copy(update=how), pruning_thresholds=thresholds)
            runs.append(run.resumed_from(*checkpoint) if checkpoint else run)
        self._queue_next_runs(specs)
        self._on_change()

        job = Job(
            tuple(runs),
            self._space.checkpoint_seconds,
            pack=pack,
            backend=self.options.backend if ENGINES[request.engine].uses_device else DEFAULT_BACKEND,
            user_files={} if worker.shapes else self._space.user_files,  # a worker keeps them from its first job
            definitions={} if worker.shapes else pickles_of(self._space.references),
            needs_gpu=request.gpus > 0,
            stall_seconds=self._space.stall_seconds,
            keeps_shapes=group.phase != "screen" and bool(self.options.minutes or self._space.minutes),
        )
        if self.options.address is None:
            job = replace(job, space_folder=str(self._space.folder), working_folder=str(Path.cwd()))
        return job

    def record(self, update: Update) -> None:
        self.recorder.record([(self.active[run_id].spec, news) for run_id, news in update.runs.items()])
        ended = []
        for run_id, news in update.runs.items():
            if news.points:
                self.active[run_id].latest = news.points[-1]
            if news.outcome is not None:
                ended.append((self.active.pop(run_id), news.outcome))
        self.ended += ended
        self._queue_next_runs(run.spec for run, _ in ended)
        if ended:
            self._on_change()

    def _priority_for(self, worker: WorkerState) -> Callable[[RunGroup, int], tuple[Any, ...]]:
        """Compiling a shape takes about as long as a short run. So a worker prefers a shape that it has compiled,
        then one that no worker has, and takes another worker's only to avoid standing idle, or running more
        than a round ahead."""
        earliest = self._queue.earliest_round
        known_shapes = {shape for slot in self.slots.values() for shape in slot.shapes}
        # We work on a few cells at a time: enough that no worker waits for a batch of trials to end, and so few that
        # the first results come early.
        current = set(islice(self.unfinished, 2 * max(len(self.slots), 1) * self._space.search.repeats))

        def priority(group: RunGroup, size: int) -> tuple[Any, ...]:
            urgency = self.plans[group.search].urgency if group.search in current else -math.inf
            is_due = group.round <= earliest + 1
            if group.shape in worker.shapes:
                return (is_due, True, -group.round, 1, group.phase == "search", urgency)
            if group.shape in known_shapes:
                return (is_due, False, -group.round, size)
            return (is_due, True, -group.round, 0, urgency)

        return priority

    def _retry(self, slot: Slot, reason: str) -> None:
        """The job's process died. Each run goes on from its checkpoint, unless that has happened too often."""
        run_ids = [run_id for run_id in slot.run_ids if run_id in self.active]
        self._deaths.update(run_ids)
        log.warning("%s lost its process (%s)", ", ".join(run_ids), reason)
        failure = RunUpdate(outcome=Outcome("failed", error=f"Its process died {RETRIES + 1} times. {reason}"))
        self.record(Update({run_id: failure for run_id in run_ids if self._deaths[run_id] > RETRIES}))
        again = [self.active.pop(run_id).spec for run_id in run_ids if run_id in self.active]
        self.recorder.interrupt(spec.run_id for spec in again)
        for spec in again:  # one run's Gymnasium environment may be to blame, and must not cost the others
            self._enqueue(spec, alone=not self.plans[spec.search].cell.is_compiled)

    def _queue_next_runs(self, after: Iterable[RunSpec]) -> None:
        for search in dict.fromkeys(spec.search for spec in after):
            self._fill_queue(self.plans[search])

    def _fill_queue(self, plan: Plan) -> None:
        for spec in plan.next_runs(
            max(MOST_QUEUED_RUNS, self._pack_sizes[plan.key]) - self._queue.per_search[plan.key]
        ):
            self._enqueue(spec)
        if not plan.runs_left:
            self.unfinished.pop(plan.key, None)

    def _enqueue(self, spec: RunSpec, alone: bool = False) -> None:
        request = ResourceRequest.of(spec.config, self.options.gpus_per_run)
        shape, pack = spec.config.shape_key(), self._pack_sizes[spec.search]
        self._queue.add(spec, request, RunGroup(spec.search, spec.phase, shape, self._round_of(spec), pack, alone))
