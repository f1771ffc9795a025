"""The `throughput` table compared with peers, across devices, and with a sweep's scores."""

import json
from collections.abc import Mapping
from typing import Any

import pandas as pd

from analysis.results import Results
from analysis.text import is_number, settings

PEERS = {"rllib_stock": "RLlib stock", "sb3": "sb3-contrib"}
_BATCH_KEYS = {"num_envs", "rollout_length", "batch_size", "batch_steps"}


def points(results: Results) -> pd.DataFrame:
    """The table with `machine` and `setup` labels that name only what varies, and `asked`, its grid, as a dict.

    `program` is the backend, marked if it ran plain. `grid` also has the pack's size, if any is above 1, and any other
    setting in which points of the same names differ, so that they never pass for one.
    """
    table = results.throughput.astype({"peak_bytes": float})
    backend = table.backend.fillna(table.engine.map({"sb3": "torch"})).fillna("tensorflow").astype(str)
    table = table.assign(backend=backend, pack=table.pack.fillna(1).astype(int))
    table["program"] = backend.mask(table.plain.fillna(0) == 1, backend + " (plain)")
    asked = [json.loads(grid) for grid in table.grid]
    others = [
        without(_workload(config), {"precision", *grid}) for config, grid in zip(table.config, asked, strict=True)
    ]
    grids = list(asked)
    for rows in table.groupby(["arch", "env", "engine"]).indices.values():
        keys = dict.fromkeys(key for row in rows for key in others[row])
        varied = [key for key in keys if len({json.dumps(others[row][key]) for row in rows if key in others[row]}) > 1]
        gridded = dict.fromkeys(key for row in rows for key in asked[row])
        for row in rows:
            grids[row] = asked[row] | {key: others[row][key] for key in (*gridded, *varied) if key in others[row]}
    if (table.pack > 1).any():
        grids = [grid | {"pack": pack} for grid, pack in zip(grids, table.pack.tolist(), strict=True)]
    table = table.assign(asked=asked, grid=grids)
    machine = table.device_name.fillna(table.device)
    for column in ("store", "device"):
        shared_name = table.groupby(machine)[column].transform("nunique") > 1
        machine = machine.mask(shared_name, machine + " (" + table[column] + ")")
    setup = machine
    for column in ("engine", "program", "precision"):
        if table[column][~table.engine.isin(PEERS)].nunique() > 1:
            setup = setup + ", " + table[column]
    return table.assign(machine=machine, setup=setup)


def _workload(config: str) -> dict[str, Any]:
    resolved = json.loads(config)
    blocks = [resolved.get(block, {}) for block in ("train", "model", "core_options")]
    return {key: value for block in (resolved.get("env", {}).get("args", {}), *blocks) for key, value in block.items()}


def ours(measured: pd.DataFrame) -> pd.DataFrame:
    return measured[(measured.status == "done") & ~measured.engine.isin(PEERS)]


def against_peers(measured: pd.DataFrame) -> pd.DataFrame:
    """Each point beside each peer that ran the same workload on the same device, under the same command."""
    peers = measured[(measured.status == "done") & measured.engine.isin(PEERS)]
    both = ours(measured).merge(
        peers, on=["store", "launch", "arch", "env", "device", "num_envs"], suffixes=("", "_peer")
    )
    same_grid = [
        without(mine, _BATCH_KEYS) == without(theirs, _BATCH_KEYS)
        for mine, theirs in zip(both.asked, both.asked_peer, strict=True)
    ]
    same_batch = (both.batch_steps == both.batch_steps_peer).fillna(True)
    both = both[pd.Series(same_grid, both.index, bool) & same_batch]
    both = both.assign(
        grid=[settings(grid) for grid in both.grid], ratio=both.steps_per_second / both.steps_per_second_peer
    )
    columns = "env arch setup engine grid steps_per_second engine_peer steps_per_second_peer ratio"
    return both[columns.split()].sort_values(["env", "arch", "setup", "grid", "ratio"], kind="stable")


def scaling_keys(measured: pd.DataFrame) -> list[str]:
    keys = dict.fromkeys(key for grid in ours(measured).grid for key in grid)
    return [key for key in keys if scaling_lines(measured, key)]


def scaling_lines(measured: pd.DataFrame, key: str) -> dict[str, dict[tuple[str, str], list[Any]]]:
    """Workload -> (arch, setup) -> the points along `key`, with every other gridded key held."""
    panels: dict[str, dict[tuple[str, str], list[Any]]] = {}
    for point in ours(measured).itertuples():
        if key in point.grid:
            title = ", ".join(filter(None, [point.env, settings(without(point.grid, {key}))]))
            panels.setdefault(title, {}).setdefault((point.arch, point.setup), []).append(point)
    for lines in panels.values():
        for line in lines.values():
            line.sort(key=lambda point: point.grid[key] if is_number(point.grid[key]) else 0)
    return {title: lines for title, lines in panels.items() if max(map(len, lines.values())) > 1}


def crossovers(measured: pd.DataFrame) -> pd.DataFrame:
    """For each CPU and GPU, the smallest measured batch from which the GPU is faster at every measured one."""
    done = ours(measured).dropna(subset="batch_steps")
    done = done.assign(held=[settings(without(grid, _BATCH_KEYS)) for grid in done.grid])
    on_gpu = done.device.str.startswith("gpu")
    workload = ["env", "arch", "engine", "held"]
    same = [*workload, "params", "num_envs", "batch_steps"]
    both = done[on_gpu].merge(done[~on_gpu], on=same, suffixes=("_gpu", "_cpu")).sort_values("batch_steps")
    rows = []
    for names, line in both.groupby([*workload, "setup_cpu", "setup_gpu"]):
        speedup = line.steps_per_second_gpu / line.steps_per_second_cpu
        ahead = line.batch_steps[~(line.batch_steps <= max(line.batch_steps[speedup <= 1], default=0))]
        batches = (min(ahead, default=None), line.batch_steps.min(), line.batch_steps.max())
        rows.append((*names, *batches, speedup.iloc[-1]))
    columns = [*workload, "cpu", "gpu", "gpu_ahead_from", "smallest_batch", "largest_batch", "speedup_at_largest"]
    return pd.DataFrame(rows, columns=columns).astype({"gpu_ahead_from": "Int64"})


def beside_scores(measured: pd.DataFrame, scores: pd.DataFrame) -> pd.DataFrame:
    """For each scored cell and setup, the point of that architecture's name that is most like the tested network."""
    done = ours(measured)
    usual_batch = done.num_envs.mode().min()
    rows = []
    for cell in scores[scores.n > 0].itertuples():

        def unlikeness(point: Any, cell: Any = cell) -> tuple[Any, ...]:
            size_gap = abs(point.params - cell.params) if pd.notna(point.params) and pd.notna(cell.params) else 1
            return point.env != cell.env, size_gap, point.pack, len(point.grid), abs(point.num_envs - usual_batch)

        named = done[done.arch == cell.arch]
        for setup, candidates in named.groupby("setup", sort=False):
            point = min(candidates.itertuples(), key=unlikeness)
            speed = (point.steps_per_second, point.latency_p50, point.num_envs, not any(unlikeness(point)[:2]))
            rows.append((cell.env, cell.arch, setup, cell.mean, cell.low, cell.high, *speed))
    columns = "env arch setup mean low high steps_per_second latency_p50 num_envs same_network"
    return pd.DataFrame(rows, columns=columns.split())


def without(grid: Mapping[str, Any], keys: set[str]) -> dict[str, Any]:
    return {key: value for key, value in grid.items() if key not in keys}
