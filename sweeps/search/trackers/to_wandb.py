"""Weights & Biases. A sweep goes to the project of its name, and each run's id there is its key."""

import glob
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import wandb

from analysis.errors import InputError
from analysis.files import replace_file
from sweeps.search.trackers.entries import RETIRED, Entry, Point

VERSION = "memsweep_version"  # in a run's summary and, offline, a file in its folder
STEP = "_step"  # W&B's name for the step, in a curve and in a summary
TIMEOUT_SECONDS = 20


class WandbTracker:
    def __init__(self, name: str, sweep: str) -> None:
        theirs = wandb.setup().settings
        if theirs.mode == "disabled":
            raise InputError("W&B is disabled. Run `wandb enabled`, or unset WANDB_MODE.")
        self._project, self._sweep = theirs.project or re.sub(r"[/\\#?%:]", "_", name)[:128], sweep
        self._offline = Path(theirs.wandb_dir) if theirs.mode in ("offline", "dryrun") else None
        self.place = f"W&B's offline folder {self._offline}" if self._offline else f"W&B's project '{self._project}'"
        self._is_whole: dict[str, bool] = {}  # for each run on the server, whether all of its curve is there
        self._settings = wandb.Settings(
            project=self._project,
            resume=None if self._offline else "allow",
            init_timeout=TIMEOUT_SECONDS,
            silent=True,
            # Nothing of this machine or of the user's code. It would describe the sender, too, and not the run.
            console="off",
            host="",
            save_code=False,
            disable_git=True,
            disable_job_creation=True,
            sagemaker_disable=True,
            x_disable_machine_info=True,
            x_disable_meta=True,
            x_disable_stats=True,
            x_save_requirements=False,
        )

    def held(self) -> dict[str, str | None]:
        if self._offline:
            logs = self._offline.glob(f"offline-run-*/run-{self._sweep}-*.wandb")
            marks = {log.stem.removeprefix("run-"): log.with_name(VERSION) for log in logs}
            return {key: mark.read_text() if mark.exists() else None for key, mark in marks.items()}
        api = wandb.Api(timeout=TIMEOUT_SECONDS)
        try:
            runs = list(api.runs(self._project, {"config.sweep": self._sweep}, lazy=False))
        except ValueError:  # there is no such project yet
            return {}
        # A summary can arrive before the end of the curve, so it counts only once the run has ended.
        held = {run.id: run.summary.get(VERSION) if run.state in ("finished", "failed") else None for run in runs}
        self._is_whole = {key: version is not None for key, version in held.items()}
        return held

    def put(self, entry: Entry, curve: list[Point]) -> Iterator[None]:
        """Online, this goes on with the run. An offline run cannot be added to, so it is written again."""
        self._remove_offline(entry.key)
        is_whole = self._is_whole.get(entry.key)
        if is_whole is False:
            # W&B ignores the points up to the last step that it knows of, and its summary may be ahead of its curve.
            self._amend(entry.key, {STEP: -1})
        names: dict[str, Any] = {"name": entry.name, "group": entry.group[:128], "job_type": entry.job}
        run = wandb.init(id=entry.key, config=entry.config, settings=self._settings, reinit="create_new", **names)
        files = Path(run.dir)
        for steps, point in () if is_whole else curve:
            run.log(point, step=steps, commit=True)
        for path in entry.write_files(files):
            run.save(glob.escape(str(path)), base_path=files, policy="end")
        page = {"report": wandb.Html(entry.files["index.html"].decode(), inject=False)} if entry.files else {}
        run.summary.update(entry.numbers | entry.labels | page | {VERSION: entry.version})
        run.finish(exit_code=int(entry.failed))
        if self._offline:
            replace_file(files.parent / VERSION, entry.version.encode())
        else:
            self._is_whole[entry.key] = True
        yield

    def retire(self, key: str) -> None:
        self._remove_offline(key)
        if not self._offline:
            self._amend(key, {"superseded": True, VERSION: RETIRED})

    def _amend(self, key: str, summary: dict[str, Any]) -> None:
        wandb.Api(timeout=TIMEOUT_SECONDS).run(f"{self._project}/{key}").summary.update(summary)

    def _remove_offline(self, key: str) -> None:
        for folder in self._offline.glob(f"offline-run-*-{key}*") if self._offline else ():
            (folder / VERSION).unlink(missing_ok=True)
            shutil.rmtree(folder)


connect = WandbTracker
