"""MLflow. A sweep goes to the experiment of its name, and two tags of each run hold its key and version."""

import os
import posixpath
import re
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import mlflow
from mlflow.entities import Metric, Param, Run, RunTag

from sweeps.search.trackers.entries import RETIRED, Entry, Point, digest

KEY, VERSION = "memsweep.key", "memsweep.version"
# MLflow's limits
METRICS_PER_BATCH, PARAMS_PER_BATCH, LONGEST_NAME, LONGEST_TEXT = 1000, 100, 250, 5000


class MlflowTracker:
    def __init__(self, name: str, sweep: str) -> None:
        _create_whole(mlflow.get_tracking_uri())
        self._client, self._sweep = mlflow.MlflowClient(), sweep
        name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or name
        experiment = self._client.get_experiment_by_name(name)
        self._experiment = experiment.experiment_id if experiment else self._client.create_experiment(name)
        self._runs: dict[str, Run] = {}
        self.place = f"MLflow's experiment '{name}'"

    def held(self) -> dict[str, str | None]:
        self._runs, token, ours = {}, None, f"tags.`{KEY}` LIKE '{self._sweep}-%'"
        while True:
            page = self._client.search_runs([self._experiment], ours, page_token=token)
            self._runs |= {run.data.tags[KEY]: run for run in page}
            if not (token := page.token):
                return {key: run.data.tags.get(VERSION) for key, run in self._runs.items()}

    def put(self, entry: Entry, curve: list[Point]) -> Iterator[None]:
        client, tags = self._client, {KEY: entry.key, "cell": entry.group[:LONGEST_TEXT], "phase": entry.job}
        if entry.key in self._runs:
            run = client.get_run(self._runs[entry.key].info.run_id)
        else:
            run = self._runs[entry.key] = client.create_run(self._experiment, tags=tags, run_name=entry.name[:250])
        run_id, is_partial, now = run.info.run_id, run.info.status == "RUNNING", int(1000 * time.time())
        params, metrics = [], []
        if is_partial:
            params = [Param(_name(key), str(value)[:LONGEST_TEXT]) for key, value in _flat(entry.config)]
            # MLflow drops a point that it holds, if its time is the same too.
            for steps, point in curve:
                moment = run.info.start_time + int(1000 * point.get("seconds", 0))
                metrics += [Metric(key, number, moment, steps) for key, number in point.items()]
        for key, number in entry.numbers.items():
            if run.data.metrics.get(_name(key)) != number:
                metrics.append(Metric(_name(key), number, now, int(entry.numbers["total_steps"])))
        for start in range(0, len(params), PARAMS_PER_BATCH):
            client.log_batch(run_id, params=params[start : start + PARAMS_PER_BATCH], synchronous=True)
        for start in range(0, len(metrics), METRICS_PER_BATCH):
            client.log_batch(run_id, metrics[start : start + METRICS_PER_BATCH], synchronous=True)
            yield
        with tempfile.TemporaryDirectory() as folder:
            for path in entry.write_files(Path(folder)):
                client.log_artifact(run_id, str(path), path.parent.relative_to(folder).as_posix().strip(".") or None)
                yield
        if is_partial:
            client.set_terminated(run_id, "FAILED" if entry.failed else "FINISHED")
        self._tag(entry.key, entry.labels | {VERSION: entry.version})
        yield

    def retire(self, key: str) -> None:
        self._tag(key, {"superseded": True, VERSION: RETIRED})

    def _tag(self, key: str, values: dict[str, Any]) -> None:
        tags = [RunTag(name, str(value)[:LONGEST_TEXT]) for name, value in values.items()]
        self._client.log_batch(self._runs[key].info.run_id, tags=tags, synchronous=True)


connect = MlflowTracker


def _create_whole(uri: str) -> None:
    """MLflow takes seconds to set up a new SQLite file, and cannot open one that a kill left half made."""
    path = Path(unquote(uri.removeprefix("sqlite:///")))
    if uri.startswith("sqlite:///") and "?" not in uri and not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".draft", dir=path.parent) as folder:
            mlflow.MlflowClient(f"sqlite:///{quote(folder)}/mlflow.db").get_experiment("0")
            if not path.exists():
                Path(folder, "mlflow.db").rename(path)


def _flat(config: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in config.items():
        yield from _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else [(f"{prefix}{key}", value)]


def _name(text: str) -> str:
    """MLflow allows few characters, and `=` is not one. Names that differ stay different."""
    if re.fullmatch(rf"[\w.= /-]{{1,{LONGEST_NAME}}}", text) and posixpath.normpath(text) == text:
        return text.replace("=", ":")
    return re.sub(r"[^\w.-]", "_", text)[:200] + f" {digest(text)}"
