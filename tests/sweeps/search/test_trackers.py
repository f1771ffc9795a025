"""The trackers, through their own libraries: MLflow in SQLite, and W&B offline and with a server on loopback."""

import gzip
import json
import math
import os
import re
import shutil
import socket
import sqlite3
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import closing, nullcontext
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import psutil
import pytest

from analysis.errors import InputError
from analysis.files import write_files
from analysis.store import writing
from sweeps.cli import main
from sweeps.search import trackers
from sweeps.search.trackers import send_folder, sender, tracking

SMALL = {"steps": 4 * 128, "archs": {"gru": {"core": "gru", "size": 8}}, "search": {"trials": 2}, "test": {"seeds": 1}}
REPORT = {"index.html": b"<p>The answer</p>", "figures/scores[1].png": b"a picture"}


class WandbServer(ThreadingHTTPServer):
    """As much of W&B's server as its client needs. It appends every line of history that it is given."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), WandbHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.runs, self.paths, self.refused = {}, set(), set()

    def graphql(self, operation, given):
        run = self.runs.get(given.get("name") or given.get("id"))
        project = {"name": "demo", "entity": {"name": "me"}}
        if operation == "UpsertBucket":
            if given.get("name") in self.refused:
                raise KeyError("this id was deleted")
            name = given.get("name") or given["id"]
            run = self.runs.setdefault(
                name, {"id": name, "name": name, "history": [], "summaryMetrics": "{}", "config": "{}"}
            )
            run |= {key: given[key] for key in ("config", "summaryMetrics", "displayName") if given.get(key)}
            run.setdefault("state", "running")
            return {"upsertBucket": {"bucket": run | {"project": project}}}
        if operation == "RunResumeStatus":
            rest = {"eventsTail": "[]", "eventsLineCount": 0, "logLineCount": 0, "wandbConfig": '{"t": 1}'}
            tail = run and {"historyLineCount": len(run["history"]), "historyTail": json.dumps(run["history"][-1:])}
            return {"model": project | {"bucket": run and run | tail | rest}}
        if operation == "Runs":
            edges = [{"node": each | {"projectId": 1}} for each in self.runs.values()]
            return {"project": {"runCount": len(edges), "runs": {"edges": edges, "pageInfo": {}}} if edges else None}
        if operation == "Run":
            return {"project": {"run": run | {"projectId": 1}}}
        if operation == "CreateRunFiles":
            files = [{"name": name, "uploadUrl": f"{self.url}/upload/{name}"} for name in given["files"]]
            return {"createRunFiles": {"uploadHeaders": [], "files": files}}
        return {"viewer": {"id": "1", "entity": "me", "username": "me"}}

    def stream(self, name, given):
        run, files = self.runs[name], given.get("files", {})
        run["history"] += files.get("wandb-history.jsonl", {}).get("content", [])
        run["summaryMetrics"] = files.get("wandb-summary.json", {}).get("content", [run["summaryMetrics"]])[-1]
        run["state"] = ("failed" if given["exitcode"] else "finished") if given.get("complete") else "running"


class WandbHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body
        self.server.paths.add(self.path)
        status, answer = 200, {}
        if self.path == "/graphql":
            given = json.loads(body)
            operation = re.search(r"(?:query|mutation) (\w+)", given["query"])[1]
            try:
                answer = {"data": self.server.graphql(operation, given.get("variables") or {})}
            except KeyError as error:
                status, answer = 403, {"errors": [{"message": str(error)}]}
        elif self.path.endswith("/file_stream"):
            self.server.stream(self.path.split("/")[-2], json.loads(body))
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_PUT = do_GET = do_POST

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def nowhere(tmp_path, monkeypatch):
    """Neither library can find its default host, or a user's login. Returns an address that refuses connections."""
    for name in [name for name in os.environ if name.startswith(("WANDB_", "MLFLOW_"))]:
        monkeypatch.delenv(name)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{reserved.getsockname()[1]}"
        homes = dict.fromkeys(["WANDB_CONFIG_DIR", "WANDB_DATA_DIR", "WANDB_DIR"], str(tmp_path))
        others = {"NETRC": str(tmp_path / "netrc"), "WANDB_BASE_URL": address, "MLFLOW_DISABLE_TELEMETRY": "true"}
        for name, value in (homes | others).items():
            monkeypatch.setenv(name, value)
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(trackers, "POLL_SECONDS", 0.05)
        yield address


@pytest.fixture
def server(monkeypatch):
    with WandbServer() as made:
        threading.Thread(target=made.serve_forever, args=[0.02], daemon=True).start()
        monkeypatch.setenv("WANDB_BASE_URL", made.url)
        monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
        yield made
        made.shutdown()


@pytest.fixture
def out(bench):
    """A finished sweep of three runs."""
    bench.run(bench.space(**SMALL))
    return bench.root / "out"


def stored(folder):
    """Each run's score, learning rate and returns, by its id."""
    with closing(sqlite3.connect(folder / "store.sqlite")) as db:
        curve = "SELECT steps, return_mean FROM curves WHERE run_id = ? ORDER BY steps"
        runs = db.execute("SELECT run_id, score, config ->> '$.train.lr' FROM runs").fetchall()
        return sorted((run_id, score, lr, db.execute(curve, [run_id]).fetchall()) for run_id, score, lr in runs)


def in_mlflow(client):
    """The same, and every run that MLflow holds."""
    runs, found = client.search_runs([client.get_experiment_by_name("demo").experiment_id]), []
    for run in runs:
        if run.data.tags.get("superseded") == "False":
            curve = sorted(
                (each.step, each.value) for each in client.get_metric_history(run.info.run_id, "return_mean")
            )
            params = run.data.params
            found.append((params["run_id"], run.data.metrics.get("score"), float(params["config.train.lr"]), curve))
    return sorted(found), runs


def wait_until(condition):
    deadline = time.monotonic() + 600
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_mlflow_ends_with_the_stores_runs_whatever_happens_on_the_way(bench, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(trackers, "SWEEP_PATIENCE", 600)
    space, out = bench.space(**SMALL), tmp_path / "out"
    with tracking(out, "mlflow"):
        bench.run(space, cpus=1, events=8)
    statuses = Counter(status for (status,) in bench.rows("SELECT status FROM runs"))
    assert statuses == {"done": 1, "running": 1} and "holds 1 run; 1 new" in capsys.readouterr().out

    # From here on in this process, to load MLflow only once more, and to stop it at a chosen moment.
    client = import_module("mlflow").MlflowClient()

    def send(folder=out, steps=math.inf):
        added = []

        def got_further(runs):
            added.append(runs)
            if len(added) > steps:
                raise KeyboardInterrupt

        monkeypatch.setattr(sender, "tell_parent", got_further)
        with closing(sender.Sender(folder, "mlflow")) as child:
            child.send(True)
        return sum(added)

    bench.run(space)
    write_files(out / "report", "report", REPORT)
    (out / "report/private.txt").write_text("the user's own")
    monkeypatch.setattr("sweeps.search.trackers.to_mlflow.METRICS_PER_BATCH", 7)
    with pytest.raises(KeyboardInterrupt):
        send(steps=2)
    assert Counter(run.info.status for run in in_mlflow(client)[1]) == {"FINISHED": 1, "RUNNING": 1}
    assert send() == 2
    found, runs = in_mlflow(client)
    assert found == stored(out) and len(found[0][3]) == 4
    assert Counter(run.data.tags["cell"] for run in runs) == {"gru on repeat_previous": 3, "report": 1}
    (report,) = [run.info.run_id for run in runs if run.info.run_name == "report"]
    files = Path(client.download_artifacts(report, ""))
    assert {path.relative_to(files).as_posix(): path.read_bytes() for path in files.rglob("*.*")} == REPORT

    before = (tmp_path / "mlflow.db").read_bytes()
    assert send(shutil.copytree(out, tmp_path / "moved")) == 0
    assert (tmp_path / "mlflow.db").read_bytes() == before

    with writing(out) as store:
        (test,), (trial, _) = store.runs(phase="test"), store.runs(phase="search")
        labels = {"delay=8": 0.25, "cue=[1,2]": 0.5, "cue=[1;2]": 0.75}
        store.put(
            "evaluations",
            [{"run_id": test.run_id, "kind": "test_args", "label": k, "score": x} for k, x in labels.items()],
        )
        store.update_run(trial.run_id, status="diverged", score=None, seconds=9)  # as if trained again
    assert send() == 1
    found, runs = in_mlflow(client)
    assert found == stored(out)
    assert Counter((run.info.status, run.data.tags.get("superseded")) for run in runs) == {
        ("FINISHED", "False"): 2,
        ("FAILED", "False"): 1,
        ("FINISHED", "True"): 1,
        ("FINISHED", None): 1,
    }
    (metrics,) = [run.data.metrics for run in runs if run.data.tags["phase"] == "test"]
    assert metrics["test_args/delay:8"] == 0.25
    assert sorted(x for name, x in metrics.items() if name.startswith("test_args")) == [0.25, 0.5, 0.75]


def read_offline(log):
    """With W&B's own reader. Its Python command takes a second to start this."""
    core = Path(find_spec("wandb").origin).parent / "bin/wandb-core"

    def ask(*words):
        private = ["-no-observability", "-base-url", os.environ["WANDB_BASE_URL"]]
        return json.loads(subprocess.check_output([core, "leet", *words, *private, "-run-file", log]))

    run, history = ask("summary"), ask("history", "-keys", "return_mean")
    assert run["state"] == "finished"
    curve = [(row["_step"], row["return_mean"]) for row in history["rows"]]
    return run["config"]["run_id"], run["summary"]["score"], run["config"]["config"]["train"]["lr"], curve


def test_wandb_offline_has_each_run_once_and_contacts_nobody(out, tmp_path, server, monkeypatch, capsys):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_SWEEP_ID", "of-the-callers")
    send_folder(out, "wandb")
    cut, *whole = sorted(tmp_path.glob("wandb/offline-run-*/*.wandb"))
    cut.write_bytes(cut.read_bytes()[:100])  # as after a kill
    cut.with_name("memsweep_version").unlink()
    times = [log.stat().st_mtime_ns for log in whole]
    send_folder(out, "wandb")
    assert re.findall(r"(\d) new", capsys.readouterr().out) == ["3", "1"]
    assert [log.stat().st_mtime_ns for log in whole] == times
    assert sorted(map(read_offline, tmp_path.glob("wandb/offline-run-*/*.wandb"))) == stored(out)
    assert not server.paths


def test_wandb_online_gets_runs_while_the_sweep_lasts_and_then_what_it_lacks(out, server, monkeypatch):
    def found():
        for run in server.runs.values():
            config, summary = json.loads(run["config"]), json.loads(run["summaryMetrics"])
            if summary.get("superseded") is False:
                curve = [(point["_step"], point["return_mean"]) for point in map(json.loads, run["history"])]
                yield config["run_id"]["value"], summary["score"], config["config"]["value"]["train"]["lr"], curve

    monkeypatch.setattr(trackers, "SWEEP_PATIENCE", 600)
    with tracking(out, "wandb"):
        wait_until(lambda: [run.get("state") for run in list(server.runs.values())] == ["finished"] * 3)
        with pytest.raises(InputError, match="Another command is sending"):
            send_folder(out, "wandb")
        write_files(out / "report", "report", REPORT)
    assert sorted(found()) == stored(out)
    uploads = {path.removeprefix("/upload/") for path in server.paths if path.startswith("/upload/")}
    assert {name for name in uploads if not name.startswith("media/")} == {*REPORT, "config.yaml", "wandb-summary.json"}
    assert not [path for path in server.paths if not re.fullmatch("/graphql|/upload/.*|.*/file_stream", path)]

    deleted, cut, replaced, _ = server.runs
    server.refused.add(server.runs.pop(deleted)["name"])
    server.runs[cut] |= {"state": "crashed", "history": server.runs[cut]["history"][:1]}
    with writing(out) as store:
        store.update_run(json.loads(server.runs[replaced]["config"])["run_id"]["value"], score=0.125)
        (test,) = store.runs(phase="test")
    with pytest.raises(InputError, match=r"It refused 1, such as gru on repeat_previous, search 0, test.*deleted"):
        send_folder(out, "wandb")
    assert sorted(found()) == [run for run in stored(out) if run[0] != test.run_id]


def test_a_tracker_that_is_not_logged_in_is_a_warning(out, monkeypatch, capsys):
    monkeypatch.setattr(trackers, "SWEEP_PATIENCE", 600)
    with tracking(out, "wandb"):
        pass
    assert re.search(r"warning: .*wandb login.*run: memsweep export \S+ --to wandb", capsys.readouterr().err, re.S)


@pytest.mark.parametrize("ending", ["patience", "deadline", "interrupt"])
def test_a_tracker_that_hangs_is_left_behind(out, monkeypatch, capsys, ending):
    """Its library never finishes loading, so this test ends only if the sweep does not wait for it."""
    Path("wandb.py").write_text("import pathlib, time; pathlib.Path('loading').touch(); time.sleep(1e6)")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "false")
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr(trackers, "SWEEP_PATIENCE", 0.1 if ending == "patience" else math.inf)
    before = set(psutil.Process().children())
    with (
        pytest.raises(KeyboardInterrupt) if ending == "interrupt" else nullcontext(),
        tracking(out, "wandb", time.monotonic() if ending == "deadline" else math.inf),
    ):
        wait_until(Path("loading").exists)
        (child,) = set(psutil.Process().children()) - before
        assert child.nice() >= 10
        assert child.environ().items() >= {("MLFLOW_DISABLE_TELEMETRY", "true"), ("WANDB_ERROR_REPORTING", "false")}
        if ending == "interrupt":
            raise KeyboardInterrupt
    assert set(psutil.Process().children()) == before
    assert ("did not finish in time" in capsys.readouterr().err) == (ending != "interrupt")


@pytest.mark.parametrize(
    ("to", "message"), [("neptune", "Choose wandb or mlflow"), ("wandb", "pip install '.[wandb]'")]
)
@pytest.mark.parametrize("command", ["run --space gtrxl_vs_lstm", "compare tmaze"])
def test_an_unusable_tracker_is_refused_before_training(tmp_path, monkeypatch, capsys, command, to, message):
    monkeypatch.setitem(sys.modules, "wandb", None)
    assert main([*command.split(), "--track", to]) == 2
    assert message in capsys.readouterr().err and not list(tmp_path.iterdir())
