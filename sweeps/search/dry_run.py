"""`--dry-run`: what a sweep would do, and roughly what that would cost."""

from collections.abc import Sequence
from itertools import groupby
from math import prod

from analysis.text import compact, counted
from sweeps import terminal
from sweeps.search import resources
from sweeps.search.messages import Options
from sweeps.search.protocol import SearchPlan
from sweeps.search.resources import Node, ResourceRequest
from sweeps.space import Cell
from sweeps.spec import RunConfig

START_SECONDS = 20.0
COMPILE_SECONDS = 6.0
FLOPS_PER_SECOND = 30e9
HOST_STEP_SECONDS = 25e-6
RLLIB_STEP_SECONDS = 1e-3


def print_forecast(plans: Sequence[SearchPlan], node: Node, options: Options) -> None:
    """`plans` know what a folder already holds, so the figures are for the runs that are left."""
    rows = []
    steps = memory = most_at_once = 0
    seconds = START_SECONDS
    left, total = sum(plan.runs_left for plan in plans), sum(plan.run_count for plan in plans)
    for _, searches in groupby(plans, lambda plan: plan.cell.key):
        first, *others = searches
        cell, config = first.cell, first.cell.config(first.cell.typical_draw)
        runs = sum(plan.runs_left for plan in (first, *others))
        training = _training_seconds(config, cell)
        cell_seconds = runs * training + min(_shapes(cell), runs) * COMPILE_SECONDS
        run_memory = resources.estimate_memory(cell, options)
        at_once = resources.runs_at_once(ResourceRequest.of(config, options.gpus_per_run), [node], run_memory)
        at_once = max(min(at_once, left), 1)
        seconds += cell_seconds / at_once
        memory, most_at_once = max(memory, run_memory * at_once), max(most_at_once, at_once)
        steps += runs * config.steps
        params = "" if cell.params is None else f"{cell.params:,}"
        counts = (cell.info.repeats, cell.info.trials, runs, f"{config.steps:,}")
        rows.append((cell.arch, cell.env, params, *counts, terminal.duration(cell_seconds)))
    headings = ["arch", "env", ">parameters", ">searches", ">trials", ">runs", ">steps per run", ">time on one CPU"]
    terminal.console().print(terminal.table(headings, rows))
    stored = f" ({total - left:,} more have finished)" if left < total else ""
    terminal.say(f"{counted(len(rows), 'cell')}, {counted(left, 'run')}{stored}, {compact(steps)} steps.")
    if left:
        terminal.say(
            f"Rough estimate for this machine's CPUs, {counted(most_at_once, 'run')} at a time: "
            f"{terminal.duration(seconds)}, and {(memory + resources.DRIVER_BYTES) / 1e9:.1f} GB of memory. "
            "Images and slow environments take longer."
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


def _training_seconds(config: RunConfig, cell: Cell) -> float:
    """For one run on one CPU. Each weight costs 2 operations to act, and 6 in each epoch."""
    per_step = (cell.params or 0) * (2 + 6 * config.train.num_epochs) / FLOPS_PER_SECOND
    if config.engine == "rllib":
        per_step += RLLIB_STEP_SECONDS
    elif not cell.is_compiled:
        per_step += HOST_STEP_SECONDS
    return per_step * config.iterations * config.train.batch_steps
