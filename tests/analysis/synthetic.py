"""Made-up stores, for tests and for the scripts in benchmarks/."""

from pathlib import Path

import numpy as np

from analysis.cells import CellInfo
from analysis.store import writing

SEARCHED = {
    "lr": {"loguniform": [1e-4, 3e-3]},
    "max_seq_len": {"choice": [16, 32, 64]},
    "size": {"choice": [32, 64, 128]},
}
WINDOWED = {**SEARCHED, "memory_length": {"choice": [16, 32, 64]}, "num_heads": {"choice": [1, 2, 4]}}


def write_scores(folder, scores, *, info=None, meta=None, run=None, score_range=(0, 1), steps=1000, first_seed=0):
    """A store of test runs. `scores` maps (arch, env) to one entry per seed: a score, or a status such as "failed"."""
    with writing(folder) as store:
        store.set_meta(name="made_up", **(meta or {}))
        launch = store.add_launch("memsweep run --space made_up", {"numpy": "2.0"}, {"cpu": "Test CPU", "cpus": 2})
        for position, ((arch, env), entries) in enumerate(scores.items()):
            facts = {"arch_family": arch.split("[")[0], "env_family": env.split("[")[0], "memoryless": arch == "none"}
            facts |= {"score_range": score_range, "steps": steps, "test_seeds": len(entries)}
            facts |= (info or {}).get((arch, env), {})
            store.put("cells", [cell_row(arch, env, position, facts)])
            for seed, entry in enumerate(entries, first_seed):
                done = not isinstance(entry, str)
                row = {"run_id": f"{arch}/{env}/{seed}/{steps}", "arch": arch, "env": env, "phase": "test", "trial": 0}
                row |= {"seed": seed, "status": "done" if done else entry, "score": float(entry) if done else None}
                row |= {"steps": steps, "params": 1000, "seconds": 10.0, "launch": launch, "config": {"steps": steps}}
                store.put("runs", [row | (run or {}).get((arch, env), {})])
                ends = [(steps // 2, 5.0, 0.0), (steps, 10.0, row["score"])]
                points = [{"steps": at, "seconds": seconds, "return_mean": value} for at, seconds, value in ends]
                store.put("curves", [{"run_id": row["run_id"], **point} for point in points])
    return Path(folder)


def cell_row(arch, env, position, facts):
    return {"arch": arch, "env": env, "position": position, "info": CellInfo(**facts).model_dump(mode="json")}


def write_sweep(folder, archs, envs, *, trials=6, seeds=5, points=60, probe=False):
    """A whole sweep with searches and curves. `archs` and `envs` map names to their grid values."""
    rng = np.random.default_rng(0)
    steps = 2048 * points
    with writing(folder) as store:
        search = {"trials": trials, "seeds": 1, "metric": "score"}
        store.set_meta(name="made_up", quick=False, compare=None, search=search, space={"archs": list(archs)})
        store.add_launch("memsweep run --space made_up", {"numpy": "2.0"}, {"cpu": "Test CPU", "cpus": 2})
        for e, (env, env_grid) in enumerate(envs.items()):
            for a, (arch, arch_grid) in enumerate(archs.items()):
                searched = {k: v for k, v in (WINDOWED if "trxl" in arch else SEARCHED).items() if k not in arch_grid}
                facts = {"arch_family": arch.split("[")[0], "env_family": env.split("[")[0], "trials": trials}
                facts |= {"memoryless": arch == "none", "arch_grid": arch_grid, "env_grid": env_grid, "steps": steps}
                facts |= {"searched": searched if trials else {}, "score_range": (-1, 1), "test_seeds": seeds}
                facts["delay_key"] = "delay" if "delay" in env_grid else None
                store.put("cells", [cell_row(arch, env, e * len(archs) + a, facts)])
                skill = 0 if arch == "none" else rng.uniform(0.6, 1.3) / (1 + 0.25 * e)
                cell = {"arch": arch, "env": env, "params": int(rng.uniform(2e4, 2e5)), "steps": steps, "launch": 1}
                cell["seconds"] = rng.uniform(3, 20)
                draws = [{key: _draw(rng, kind) for key, kind in searched.items()} for _ in range(trials)]
                found = [
                    _run(store, rng, cell, "search", trial, trial, draw, skill * (draw["lr"] / 3e-3) ** 0.3, points)
                    for trial, draw in enumerate(draws)
                ]
                best = int(np.argmax(found)) if trials else 0
                for seed in range(100, 100 + seeds):
                    score = _run(store, rng, cell, "test", best, seed, draws[best] if trials else {}, skill, points)
                    extras = [("memory_wipe", str(2**k), -0.5 + (score + 0.5) * k / 5) for k in range(6)]
                    extras += [("info", "success", (score + 1) / 2), ("test_args", "delay=8", score - 0.2)]
                    run_id = f"{arch}/{env}/test/{seed}"
                    rows = [{"run_id": run_id, "kind": k, "label": name, "score": s} for k, name, s in extras]
                    store.put("evaluations", rows if probe else [])
    return Path(folder)


def _draw(rng, distribution):
    ((kind, values),) = distribution.items()
    return int(rng.choice(values)) if kind == "choice" else float(np.exp(rng.uniform(*np.log(values))))


def _run(store, rng, cell, phase, trial, seed, draw, skill, points):
    run_id = f"{cell['arch']}/{cell['env']}/{phase}/{seed}"
    progress = np.arange(1, points + 1) / points
    level = min(skill * rng.normal(1, 0.08), 0.995) / (1 + np.exp(-12 * (progress - rng.uniform(0.3, 0.5))))
    curve = np.minimum(-0.5 + 1.5 * level + rng.normal(0, 0.012, points), 1)
    seconds = cell["seconds"] * rng.uniform(0.95, 1.05)
    row = {"run_id": run_id, "phase": phase, "trial": trial, "seed": seed, "status": "done", "draw": draw}
    store.put("runs", [cell | row | {"score": curve[-1], "auc": curve.mean(), "seconds": seconds}])
    columns = ["steps", "seconds", "episodes", "return_mean", "return_last100", "replay_error"]
    rows = [(2048 * (i + 1), seconds * progress[i], 40, y, y, 1e-7) for i, y in enumerate(curve.tolist())]
    store.add_curve(run_id, columns, rows)
    return curve[-1]


def write_throughput(folder, device, device_name, rates, peers=()):
    """`rates` maps (arch, num_envs) to steps per second, or None when out of memory; `peers` adds an engine first."""
    points = {("fused", *key): rate for key, rate in rates.items()} | dict(peers)
    with writing(folder) as store:
        launch = store.add_launch("memsweep throughput", {"numpy": "2.0"}, {"cpu": device_name})
        for (engine, arch, num_envs), rate in points.items():
            row = {"point": f"{device}{engine}{arch}{num_envs}", "launch": launch, "arch": arch, "env": "recall"}
            row |= {"engine": engine, "device": device, "device_name": device_name, "precision": "float32"}
            row |= {"num_envs": num_envs, "batch_steps": 64 * num_envs, "grid": {"num_envs": num_envs}}
            row |= {"status": "done" if rate else "out_of_memory", "params": 1000, "repeats": 3}
            if rate:
                row |= {"steps_per_second": rate, "steps_per_second_low": rate * 0.9}
                row |= {"steps_per_second_high": rate * 1.05, "peak_bytes": 5e8 + 1e6 * num_envs}
            if rate and engine == "fused":
                row |= {"env_share": 0.05, "acting_share": 0.2, "learning_share": 0.75, "compile_seconds": 4.2}
                row |= {"latency_p50": 1e-4 * len(arch), "latency_p99": 3e-4 * len(arch)}
                row |= {"flops_per_step": 9e5, "matmul_share": 0.4}
            store.put("throughput", [row])
    return Path(folder)
