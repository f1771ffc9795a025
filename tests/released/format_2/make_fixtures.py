"""How `plain/`, `preset/` and `expected.json` were made. They stand for what users have saved, so they are never made
again. This ran in its own folder, with commit 5ddd17f on PYTHONPATH.
"""

import json
import shutil
import tempfile
from pathlib import Path

from sweeps.search.messages import Options

import analysis
from sweeps.search.resources import ResourceRequest
from sweeps.search.sweep import launch
from sweeps.search.training import Runner
from sweeps.space import load_space


def sweep(space, out, whole_jobs):
    """The job after the last whole one stops at its first checkpoint."""
    command = f"memsweep run --space {out.name}.yaml --out {out.name}"
    with tempfile.TemporaryDirectory() as scratch, launch(space, out, Options(), command) as scheduler:
        scheduler._recorder._code_root = Path()  # in place of this machine's path
        while whole_jobs >= 0 and (job := scheduler.start_job(ResourceRequest("fused", 1, 0, 0))):
            runner, whole_jobs = Runner(job, Path(scratch)), whole_jobs - 1
            scheduler.record(runner.advance())
            while scheduler.active and whole_jobs >= 0:
                scheduler.record(runner.advance())
        scheduler._recorder.interrupt(scheduler.active)
    for copy in ("logs", "tensorboard"):
        shutil.rmtree(out / copy)
    for file in ("optuna.log", ".lock"):
        (out / file).unlink(missing_ok=True)


if __name__ == "__main__":
    plain, preset = load_space("plain.yaml"), load_space("preset.yaml")
    sweep(plain, Path("plain"), 12)
    sweep(preset, Path("preset"), 1)
    with tempfile.TemporaryDirectory() as scratch:
        sweep(plain, resumed := shutil.copytree("plain", Path(scratch, "plain")), 99)
        scores = {run.run_id: run.score for run in analysis.load(resumed).runs.itertuples()}
    configs = {cell.arch: cell.config(cell.typical_draw).identity() for cell in preset.cells}
    Path("expected.json").write_text(json.dumps({"plain": scores, "preset": configs, "runs": preset.runs}) + "\n")
