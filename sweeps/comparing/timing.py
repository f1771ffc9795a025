"""Times a moment of each cell's training, in the same workers that a sweep uses. That also fills the compile cache."""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from analysis.errors import InputError
from sweeps.engines import ENGINES
from sweeps.search.logs import log
from sweeps.search.options import LaunchOptions
from sweeps.search.training import Assignment, Job
from sweeps.search.worker import Worker
from sweeps.space import Cell, Space
from sweeps.spec import RunSpec

TRAINING_SECONDS = 1.5


class Timing(NamedTuple):
    start: float  # seconds to load and compile
    per_step: float


def time_cells(space: Space, options: LaunchOptions, at_once: int) -> list[Timing]:
    """As many at once as the sweep will run, since they slow each other down."""
    with tempfile.TemporaryDirectory(prefix="memsweep") as scratch, ThreadPoolExecutor(at_once) as threads:
        variables = {} if options.gpus_per_run else {"CUDA_VISIBLE_DEVICES": ""}
        workers = [Worker(Path(scratch, str(index)), variables, log) for index in range(len(space.cells))]
        try:
            return list(threads.map(_time, workers, [_job(space, cell, options) for cell in space.cells]))
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
            for worker in workers:
                worker.close()


def _job(space: Space, cell: Cell, options: LaunchOptions) -> Job:
    config = cell.config(cell.typical_draw).model_copy(update={"steps": 10**12})
    spec = RunSpec(arch=cell.arch, env=cell.env, phase="search", trial=0, seed=0, config=config, plain=options.plain)
    return Job(
        runs=(Assignment(spec),),
        checkpoint_seconds=space.checkpoint_seconds,
        pack=(options.pack or 1) if ENGINES[config.engine].uses_device else 1,
        backend=options.for_space(space).backend,
        user_files=space.user_files,
        stall_seconds=space.stall_seconds,
        space_folder=str(space.folder),
        working_folder=str(Path.cwd()),
    )


def _time(worker: Worker, job: Job) -> Timing:
    spec, started = job.runs[0].spec, time.monotonic()
    steps, seconds = 0, 0.0
    with closing(worker):
        worker.assign(job)
        while seconds * job.pack < TRAINING_SECONDS:
            update = worker.advance()
            run = update.runs.get(spec.run_id)
            if fault := update.lost or update.stop or (run and run.outcome and run.outcome.error):
                raise InputError(f"{spec.arch} cannot train on {spec.env}. {fault} Mend that, and run this again.")
            if run and run.points:
                steps, seconds = run.points[-1].steps, run.points[-1].seconds
    return Timing(time.monotonic() - started - seconds * job.pack, seconds / steps)
