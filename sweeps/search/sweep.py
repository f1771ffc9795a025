"""`run_sweep`: from a space to a report. It starts the driver, which trains the runs and stores them.

The driver is a child of the command, script or notebook that asked for the sweep. Ray takes over signal handlers, reads
its settings at import and prints freely, and in a child it does none of that to the caller. Whichever of the two is
killed, the other ends Ray and removes its files.
"""

import os
import secrets
import sysconfig
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import archs
from analysis.cells import CellKey
from analysis.errors import InputError, SweepStopped
from analysis.files import check_unclaimed, has_claims, report_folder
from analysis.store import STORE_NAME, is_out_of_space, reading, writing
from archs.references import stop_if_importing
from sweeps import terminal
from sweeps.backends import DEFAULT_BACKEND, Backend
from sweeps.child import Child, ChildDied, import_quickly, tell_parent
from sweeps.search import climbing, resources, resume
from sweeps.search.deadline import Deadline, refuse_too_few_minutes
from sweeps.search.dry_run import print_forecast
from sweeps.search.logs import LOG_PATH, log, log_to_parent, logging_to
from sweeps.search.options import LaunchOptions
from sweeps.search.progress import Status, StatusReporter, showing_progress, what_is_left
from sweeps.search.recorder import growing_files
from sweeps.search.resources import Node, ResourceRequest
from sweeps.search.stages import Stages
from sweeps.search.summary import print_summary
from sweeps.search.trackers import tracking
from sweeps.space import Space, SpaceRefused, load_space
from sweeps.space.stored import Vouching, results_folder

if TYPE_CHECKING:
    from analysis.reporting import Report
    from archs.policy import Policy

LONGEST_TEMP_FOLDER = 24  # Ray adds about 80 characters, and a socket's path may have 103
RAY_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "RAY_COLOR_PREFIX": "0",
    "RAY_ROTATION_MAX_BYTES": "10000000",
    "RAY_ROTATION_BACKUP_COUNT": "1",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1e12",
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",
    "TUNE_RESULT_BUFFER_LENGTH": "1",
    "PYTHONUNBUFFERED": "1",
}


@dataclass(frozen=True)
class SweepResult:
    folder: Path
    missing: tuple[CellKey, ...] = ()  # the (arch, env) cells without a result
    report: Path | None = None

    @property
    def exit_code(self) -> int:
        return 1 if self.missing else 0

    @cached_property
    def results(self) -> "Report":
        """What `analysis.load` gives for the folder."""
        from analysis.reporting import load  # slow to import

        return load(self.folder)

    def policy_folder(self, env: str | None = None, arch: str | None = None) -> Path:
        """That of the best test run of the recommended architecture, or of `arch`. Several environments need `env`."""
        from sweeps.search.recommended import policy_folder  # slow to import

        return policy_folder(self.results, env, arch)

    def policy(self, env: str | None = None, arch: str | None = None, **options: Any) -> "Policy":
        """The policy in that folder. `options` are those of `archs.load_policy`."""
        return archs.load_policy(self.policy_folder(env, arch), **options)

    def __getattr__(self, name: str) -> Any:
        if name not in ("table", "tables", "figure", "figures", "paper_table"):
            raise AttributeError(f"A sweep's result has no '{name}'. Its `results` has the runs and the curves.")
        return getattr(self.results, name)

    def _repr_html_(self) -> str | None:
        """A dry run has nothing to show."""
        return self.results._repr_html_() if (self.folder / STORE_NAME).exists() else None


def run_sweep(
    space: Space | str | Path | Mapping[str, Any],
    out: str | Path | None = None,
    *,
    overrides: Sequence[str] = (),
    quick: bool = False,
    dry_run: bool = False,
    cpus: int | None = None,
    gpus_per_run: float = 0,
    address: str | None = None,
    retry_failed: bool = False,
    accept_code_change: bool = False,
    plain: bool = False,
    backend: Backend = DEFAULT_BACKEND,
    pack: int | None = None,
    track: str | None = None,
    minutes: float | None = None,
    started: float | None = None,
    code: str | Path | None = None,
    report: bool = True,
    command: str | None = None,
    summary: bool = True,
) -> SweepResult:
    """Run, resume or extend a sweep. The options are those of `memsweep run`; `command` is what the store records.
    The minutes count from `started`, a reading of `time.monotonic`, or else from now.

    Raises InputError before any training, and SweepStopped or KeyboardInterrupt once all workers have gone.
    """
    stop_if_importing()
    how = (cpus, gpus_per_run, address, retry_failed, accept_code_change, plain, backend, pack, track)
    options = LaunchOptions(*how, minutes, started or time.monotonic())
    node = resources.this_node(options)
    if not dry_run:
        options.check_address()
    if not isinstance(space, Space):
        vouching = Vouching(None if code is None else Path(code), accept_code_change, command)
        with _offering_to_resume(quick, out):
            space = load_space(space, overrides, quick, backend, vouching)
    elif overrides or (quick and not space.quick):
        raise InputError("A Space is final. Give `overrides` and `quick` to load_space instead.")
    options = options.for_space(space)
    climbing.refuse_a_deadline(space, options)
    for warning in space.warnings:
        terminal.say(f"warning: {warning}", stderr=True)
    folder = results_folder(space.name, space.quick, out)
    _refuse_files_in_the_way(space, folder)
    if report:
        report_folder(folder)
    if address is None:
        _refuse_what_cannot_fit(space, folder, node, options)
    if (deadline := Deadline.of(space, options)).is_set and address is None and not (folder / STORE_NAME).exists():
        refuse_too_few_minutes(space, deadline, resources.workers_for(space.cells, node, options))
    if dry_run:
        print_forecast(space, resume.preview(space, folder, options), node, options)
        return SweepResult(folder)

    with tracking(folder, track, deadline.started + 60 * deadline.minutes):
        missing = _train(space, folder, options, node, command or f"run_sweep({space.name!r})")
        if summary:
            print_summary(folder)
        if not report:
            return SweepResult(folder, missing)
        from analysis.reporting import write_report  # slow to import

        with _stopping_on_a_full_disk(folder):
            try:
                page = write_report([folder])
            except InputError as error:
                raise SweepStopped(str(error)) from error
        terminal.say(f"Report: {page}")
        return SweepResult(folder, missing, page)


def _train(space: Space, folder: Path, options: LaunchOptions, node: Node, command: str) -> tuple[CellKey, ...]:
    """Start the driver, and show what it tells us. Returns the cells without a result."""
    with _stopping_on_a_full_disk(folder), _starting_driver(options) as driver:
        try:
            driver.receive()
            notes, opening = driver.call("drive", space, folder, options, node, command)
        except ChildDied as death:
            raise SweepStopped(f"The sweep's driver did not start. {death}") from None
        for note in notes:
            terminal.say(f"The report will say: {note}", stderr=True)
        terminal.say(f"{space.name}: {opening}, in {folder}")
        if Deadline.of(space, options).is_set:
            import_module("analysis.reporting")  # now, so that the end is easier to time
        with logging_to(folder), showing_progress() as show:
            try:
                while isinstance(news := driver.receive(), Status):
                    show(news)
            except KeyboardInterrupt:
                driver.kill()
                _close_for_driver(folder)
                raise
            except ChildDied:
                driver.kill()
                _close_for_driver(folder)
                raise SweepStopped(f"Ray stopped unexpectedly. {folder / LOG_PATH} may say why.") from None
            finally:
                driver.kill()  # while the log is open for its last lines
    return news


def _close_for_driver(folder: Path) -> None:
    """A driver that was killed has left runs marked as running, and its store in three files."""
    if (folder / STORE_NAME).exists():
        with suppress(InputError), writing(folder) as store:
            store.abandon()


class Driver:
    """The process that holds the store, the scheduler and Tune. Ray's own files go in `scratch`."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        log_to_parent()

    def drive(
        self, space: Space, folder: Path, options: LaunchOptions, node: Node, command: str
    ) -> tuple[CellKey, ...]:
        """Tells its parent what there is to do, and then each `Status`. Returns the cells without a result."""
        with launch(space, folder, options, command, resources.workers_for(space.cells, node, options)) as stages:
            tell_parent((stages.recorder.notes, what_is_left(stages)))
            if stages.scheduler.unfinished:
                reporter = StatusReporter(stages, tell_parent)

                def on_step() -> None:
                    reporter.refresh()
                    stages.watch_clock()

                tune = import_quickly("sweeps.search.tune")  # only here, since it loads Ray
                tune.run_experiment(stages.scheduler, node, self._scratch, on_step)
            missing = stages.close()
            stages.recorder.add_evaluations(stages.space, options, self._scratch)
        return missing

    def close(self) -> None:
        """`Child` calls this when the parent has gone."""


@contextmanager
def launch(space: Space, folder: Path, options: LaunchOptions, command: str, workers: int = 1) -> Iterator[Stages]:
    """Take the folder over for this space, and leave it fit to resume whatever happens."""
    with _stopping_on_a_full_disk(folder), writing(folder) as store:
        stages = Stages(store, space, options, command, workers)
        try:
            yield stages
        except BaseException:
            store.abandon()
            raise


@contextmanager
def _starting_driver(options: LaunchOptions) -> Iterator[Child]:
    short_enough = len(os.fsencode(tempfile.gettempdir())) <= LONGEST_TEMP_FOLDER
    scratch = Path(tempfile.mkdtemp(prefix="ms", dir=None if short_enough else "/tmp"))
    # A private Ray listens on loopback alone. With a token for this launch, it writes none into the home folder.
    private = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "TMPDIR": str(scratch),
    }
    # PYTHONPATH, with our packages first if they are in a clone. Unlike `sys.path`, not the user's own folder.
    path = [str(Path(entry).resolve()) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    home = Path(__file__).resolve().parents[2]
    driver = Child(
        f"{__name__}:Driver",
        scratch,
        environment=os.environ | RAY_SETTINGS | ({} if options.address else private),
        import_path=path if home == Path(sysconfig.get_path("purelib")).resolve() else [str(home), *path],
        log=log,
        scratch=scratch,
        raises=[SweepStopped],
    )
    try:
        yield driver
    finally:
        driver.kill()  # it holds nothing that the store lacks, and Ray is slow to shut down


@contextmanager
def _offering_to_resume(quick: bool, out: str | Path | None) -> Iterator[None]:
    """Today's checks may refuse the very space with which an earlier release began the folder."""
    try:
        yield
    except SpaceRefused as error:
        folder = results_folder(error.name, quick, out)
        if os.path.isfile(folder / STORE_NAME):  # noqa: PTH113 (pathlib's raises on a long name)
            with reading(folder) as store:
                if resume.is_from_earlier_release(store.meta()):
                    raise InputError(
                        f"{error}\nAn earlier release began {folder}. {resume.how_to_finish(folder)}"
                    ) from None
        raise


def _refuse_files_in_the_way(space: Space, folder: Path) -> None:
    if os.path.isfile(folder / STORE_NAME) and not has_claims(folder):  # noqa: PTH113 (pathlib's raises on a long name)
        with reading(folder) as store:
            if "plans" in store.meta():  # an earlier release wrote them, or the manifest was not copied
                return
    check_unclaimed(folder, growing_files(space))


def _refuse_what_cannot_fit(space: Space, folder: Path, node: Node, options: LaunchOptions) -> None:
    """Memory matters only where runs are left, so a sweep that a larger machine finished can be opened here."""
    if not all(resources.fits_memory(cell, [node], options) for cell in space.cells):
        for plan in resume.preview(space, folder, options):
            if plan.runs_left:
                resources.check_memory(plan.cell, [node], options)
    for cell in space.cells:
        request = ResourceRequest.typical(cell, options.gpus_per_run)
        resources.check_fit(request, [node], f"{cell.arch} on {cell.env}")


@contextmanager
def _stopping_on_a_full_disk(folder: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not is_out_of_space(error):
            raise
        raise SweepStopped(f"The disk that holds {folder} is full ({error}). Free some space.") from error
