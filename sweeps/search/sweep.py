"""`run_sweep`: from a space to a report."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from analysis.errors import InputError
from analysis.text import counted
from sweeps import machine
from sweeps.search import terminal
from sweeps.search.admission import refuse_new_normalizers, refuse_oversized
from sweeps.search.coordinator import Coordinator
from sweeps.search.dispatcher import Dispatcher
from sweeps.search.display import showing
from sweeps.search.forecast import print_forecast
from sweeps.search.launch import Launch, full_disk_as_a_stop, launched, rehearse
from sweeps.search.logs import LOG_PATH
from sweeps.search.messages import SweepStopped
from sweeps.search.plan import CellPlan
from sweeps.search.ray_process import check_address, ray_process
from sweeps.search.resources import DRIVER_BYTES, Demand, Node, check_fit
from sweeps.search.summary import print_causes, print_scores
from sweeps.space import Space, load_space


@dataclass(frozen=True)
class SweepResult:
    folder: Path
    missing: tuple[tuple[str, str], ...] = ()  # the (arch, env) cells without a result
    report: Path | None = None

    @property
    def exit_code(self) -> int:
        return 1 if self.missing else 0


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
    report: bool = True,
    command: str | None = None,
) -> SweepResult:
    """Run, resume or extend a sweep. The options are those of `memsweep run`; `command` is what the store records.

    Raises InputError before any training, and SweepStopped or KeyboardInterrupt once all workers have gone.
    """
    node = _this_node(cpus, gpus_per_run, address)
    if address is not None and not dry_run:
        check_address(address)
    if not isinstance(space, Space):
        space = load_space(space, overrides=overrides, quick=quick)
    elif overrides or (quick and not space.quick):
        raise InputError("A Space is final. Give `overrides` and `quick` to load_space instead.")
    for warning in space.warnings:
        terminal.say(f"warning: {warning}", stderr=True)
    folder = Path(out) if out is not None else Path("results", space.name + "-quick" * space.quick)
    plans = [CellPlan(space, cell) for cell in space.cells]
    refuse_new_normalizers(space, folder)
    if address is None:
        refuse_oversized(space, folder, node, accept_code_change)
        for cell in space.cells:
            check_fit(Demand.of(cell.config(cell.typical_draw), gpus_per_run), [node], f"{cell.arch} on {cell.env}")
    if dry_run:
        rehearse(space, plans, folder, accept_code_change)
        print_forecast(plans, node, gpus_per_run)
        return SweepResult(folder)

    launch = Launch(
        command or f"run_sweep({space.name!r})", retry_failed, accept_code_change, gpus_per_run, not address
    )
    with launched(space, plans, folder, launch) as coordinator:
        left, total = sum(plan.runs_left for plan in plans), sum(plan.run_count for plan in plans)
        terminal.say(f"{space.name}: {counted(len(plans), 'cell')}, {left} of {total} runs to do, in {folder}")
        if coordinator.unfinished:
            _drive(coordinator, address, node, cpus, folder)

    missing = tuple(plan.key for plan in plans if not plan.has_result)
    print_scores(folder)
    print_causes(folder)
    if not report:
        return SweepResult(folder, missing)
    from analysis.reporting import write_report  # slow to import

    with full_disk_as_a_stop(folder):
        page = write_report([folder])
    terminal.say(f"Report: {page}")
    return SweepResult(folder, missing, page)


def _drive(coordinator: Coordinator, address: str | None, node: Node, cpus: int | None, folder: Path) -> None:
    """Answer the experiment until no run is left."""
    dispatcher = Dispatcher(coordinator, cpus)
    gone = f"Ray stopped unexpectedly. {folder / LOG_PATH} may say why."
    with ray_process(address, None if address else node) as pipe, showing(coordinator) as display:
        while coordinator.unfinished:
            try:
                request = pipe.recv() if pipe.poll(0.5) else None
            except (EOFError, OSError):
                raise SweepStopped(gone) from None
            if request is not None:
                method, arguments, wants_answer = request
                if method == "refuse":
                    raise InputError(f"--address {address}: {arguments[0]}") if address else SweepStopped(gone)
                answer = getattr(dispatcher, method)(*arguments)
                if wants_answer:
                    with suppress(OSError):  # the next read finds the pipe closed
                        pipe.send(answer)
            display.refresh()


def _this_node(cpus: int | None, gpus_per_run: float, address: str | None) -> Node:
    if not 0 <= gpus_per_run <= 1 or 0 < gpus_per_run < 0.01:
        raise InputError(f"--gpus-per-run is a run's share of one GPU, from 0.01 to 1, not {gpus_per_run:g}.")
    usable = machine.usable_cpus()
    if cpus is not None and (cpus < 1 or (address is None and cpus > usable)):
        raise InputError(f"--cpus {cpus} is out of range: this process may use from 1 to {usable}.")
    gpus = len(machine.visible_gpus()) if gpus_per_run else 0
    memory = machine.usable_memory() - DRIVER_BYTES
    node = Node(cpus or usable, gpus, memory, capacity=min(memory, machine.process_memory_limit()))
    if address is None:
        check_fit(Demand("fused", 1, 0, gpus_per_run), [node], "any space")
    return node
