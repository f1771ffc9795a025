"""`--dry-run`: what a sweep would do, and roughly what that would cost."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from math import ceil, log2, prod

from analysis.cells import CellKey
from analysis.text import compact, counted, setting
from sweeps import terminal
from sweeps.engines import ENGINES
from sweeps.estimate import HOST_STEP_SECONDS, START_SECONDS, CellWork, TimeEstimate
from sweeps.search import resources
from sweeps.search.options import LaunchOptions
from sweeps.search.protocol import SearchPlan
from sweeps.search.resources import Node, ResourceRequest
from sweeps.space import Cell, Space
from sweeps.space.schema import ScreenConfig


def print_forecast(space: Space, plans: Sequence[SearchPlan], node: Node, options: LaunchOptions) -> None:
    """`plans` know what a folder already holds, so the figures are for the runs that are left."""
    work = work_left(plans)
    if space.screen and any(plan.cell.ladders for plan in plans):
        print_screen(space)
        if any(("steps",) not in cell.settings for cell in space.cells):
            terminal.say("Its first runs choose the steps, so the number of runs is not known yet.")
            return
        work = {cell.key: _with_screen(work[cell.key], cell, space.screen) for cell in space.cells}
    cpu_seconds = TimeEstimate().cpu_seconds(work)
    left, total = sum(plan.runs_left for plan in plans), sum(plan.run_count for plan in plans)
    rows, seconds = [], START_SECONDS
    steps = memory = most_at_once = 0
    for key, cell in {plan.cell.key: plan.cell for plan in plans}.items():
        config, runs = cell.config(cell.typical_draw), work[key].runs
        run_memory = resources.estimate_memory(cell, options)
        at_once = resources.runs_at_once(ResourceRequest.of(config, options.gpus_per_run), [node], run_memory)
        at_once = max(min(at_once, left), 1)
        seconds += cpu_seconds[key] / at_once
        memory, most_at_once = max(memory, run_memory * at_once), max(most_at_once, at_once)
        steps += runs * config.steps
        params = "" if cell.params is None else f"{cell.params:,}"
        counts = (cell.info.repeats, cell.info.trials, runs, f"{config.steps:,}")
        rows.append((cell.arch, cell.env, params, *counts, terminal.duration(cpu_seconds[key])))
    headings = ["arch", "env", ">parameters", ">searches", ">trials", ">runs", ">steps per run", ">time on one CPU"]
    terminal.console().print(terminal.table(headings, rows))
    stored = f" ({total - left:,} more have finished)" if left < total else ""
    runs = sum(each.runs for each in work.values())
    terminal.say(f"{counted(len(rows), 'cell')}, {counted(runs, 'run')}{stored}, {compact(steps)} steps.")
    if left:
        terminal.say(
            f"Rough estimate for this machine's CPUs, {counted(most_at_once, 'run')} at a time: "
            f"{terminal.duration(seconds)}, and {(memory + resources.DRIVER_BYTES) / 1e9:.1f} GB of memory. "
            "Images take longer."
        )
    if space.climbs and total < space.runs:
        terminal.say(f"Harder values follow as easier ones are solved, up to {counted(space.runs, 'run')} in all.")
    if minutes := options.minutes or space.minutes:
        terminal.say(f"The deadline allows as many whole rounds of that as fit in {minutes:g} minutes.")


def print_screen(space: Space) -> None:
    rows = [
        (cell.env, cell.arch, "; ".join(f"{key} {', '.join(map(setting, each))}" for key, each in cell.ladders.items()))
        for cell in space.cells
        if cell.ladders and not cell.info.memoryless
    ]
    if rows:
        terminal.console().print(terminal.table(["env", "arch", "the screen may try"], rows))


def _with_screen(work: CellWork, cell: Cell, screen: ScreenConfig) -> CellWork:
    """Bisection tries about one shape for each doubling of a key's choices. Two workers compile the chosen one."""
    if cell.info.memoryless or cell.is_ceiling:
        return replace(work, shapes=2)
    shapes = 1 + sum(ceil(log2(len(values))) for values in cell.ladders.values())
    runs = work.runs + screen.trials + shapes * screen.seeds
    return replace(work, runs=runs, steps=runs * cell.steps, shapes=shapes + 2)


def work_left(plans: Iterable[SearchPlan]) -> dict[CellKey, CellWork]:
    cells, runs = {}, Counter[CellKey]()
    for plan in plans:
        cells[plan.cell.key] = plan.cell
        runs[plan.cell.key] += plan.runs_left
    return {key: cell_work(cell, runs[key]) for key, cell in cells.items()}


def cell_work(cell: Cell, runs: int) -> CellWork:
    config = cell.config(cell.typical_draw)
    steps = runs * config.iterations * config.train.batch_steps
    played = cell.random_play.step_seconds if cell.random_play else 0
    stepping = 0 if cell.is_compiled else max(played, HOST_STEP_SECONDS)
    return CellWork(
        ENGINES[config.engine], runs, steps, _shapes(cell), cell.params or 0, config.train.num_epochs, stepping
    )


def _shapes(cell: Cell) -> int:
    """About how many programs the cell compiles: one per shape that its search tries, and one for a second worker."""
    trials = cell.info.repeats * cell.info.trials
    typical = cell.config(cell.typical_draw).shape_key()
    options = [
        len(each.values) if each.kind == "choice" else trials
        for key, each in cell.searched.items()
        if any(cell.config(cell.typical_draw | {key: value}).shape_key() != typical for value in each.values)
    ]
    return min(prod(options), max(trials, 1)) + 1
