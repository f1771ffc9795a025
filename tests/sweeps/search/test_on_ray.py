"""Whole sweeps, through the real command, Ray and backends."""

import ipaddress
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from analysis.errors import InputError
from analysis.store import reading
from sweeps import engines
from sweeps.cli import main
from sweeps.space import load_space

SCRIPT = [sys.executable, str(Path(engines.__file__).parents[1] / "run.py")]
INSTALLED = [str(Path(sys.executable).with_name("memsweep")), "run"]
TINY = {"num_envs": 4, "rollout_length": 8, "max_seq_len": 8, "num_epochs": 1, "num_minibatches": 1}
PATIENCE = 600

USER_ENV = """
import json, os, sys, time
from pathlib import Path
import gymnasium as gym
from rules import REWARD

class Coin(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(2), gym.spaces.Discrete(2)

    def __init__(self, trouble=None, notebook=None):
        self.trouble, self.notebook, self.steps = trouble, notebook, 0

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        self.steps += 1
        if self.trouble == "raise" and self.steps > 20:
            raise RuntimeError("the coin rolled away")
        if self.trouble == "die" and self.steps > 20:
            os._exit(7)
        if self.notebook and self.steps > 20:
            self.wait_on_the_doomed_node()
        return 0, REWARD, True, False, {}

    def wait_on_the_doomed_node(self):
        seen = [__file__, os.getcwd(), sys.path, sys.argv, [value for value in os.environ.values() if os.sep in value]]
        node = os.environ["NODE_NAME"]
        if not Path(self.notebook, node).exists():
            Path(self.notebook, node).write_text(json.dumps(seen))
        if node == "doomed":
            time.sleep(600)
        while not Path(self.notebook, "removed").exists():
            time.sleep(0.1)
"""

CLUSTER = """
import os
from ray.cluster_utils import Cluster
cluster, size = Cluster(), {"num_cpus": 1, "object_store_memory": 10**8, "include_dashboard": False}
os.environ["NODE_NAME"] = "head"
cluster.add_node(num_gpus=0, **size)
os.environ["NODE_NAME"] = "doomed"
doomed = cluster.add_node(num_gpus=0, **size)
print("address", cluster.address, flush=True)
input()
cluster.remove_node(doomed, allow_graceful=False)
input()
cluster.shutdown()
"""


class Lab:
    """A user's folder. Every process started from it carries a tag, by which it is found later."""

    def __init__(self, folder):
        self.folder, self.out, self.tag = folder, folder / "results/lab", uuid.uuid4().hex
        self.temp = folder / ("long" * 30)
        self.temp.mkdir()
        self.environment = os.environ | {"LAB_TAG": self.tag, "TMPDIR": str(self.temp)}
        (folder / "analysis.py").write_text("raise SystemExit('this is the user\\'s own analysis.py')")
        (folder / "coin.py").write_text(USER_ENV)
        (folder / "rules.py").write_text("REWARD = 0.25")

    def write_space(self, **space):
        (self.folder / "lab.json").write_text(json.dumps({"preset": None, "test": {"seeds": 1, "episodes": 8}} | space))

    def start(self, command, *options):
        return self.start_as_typed([*command, "--space", "lab.json", *options])

    def start_as_typed(self, words):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "start_new_session": True}
        return subprocess.Popen(words, cwd=self.folder, env=self.environment, **pipes)

    def processes(self):
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                # Workers overwrite their environment with a title, so they are found as children.
                if process.environ().get("LAB_TAG") == self.tag:
                    found += [process, *process.children(recursive=True)]
        return set(found)

    def rows(self, query):
        with suppress(InputError), reading(self.out) as db:
            return [tuple(row) for row in db.execute(query)]
        return []


@pytest.fixture
def lab(tmp_path):
    made = Lab(tmp_path)
    yield made
    for process in made.processes():
        with suppress(psutil.Error):
            process.kill()


def wait_until(condition, driver):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert driver.poll() is None, driver.stdout.read()
        assert time.monotonic() < deadline
        time.sleep(0.1)


def still_alive(processes):
    alive = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            alive += [process] * (process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    return alive


def test_a_sweep_killed_in_every_way_equals_one_left_alone(lab, results_of, sweep_in_this_process, capsys):
    lab.write_space(
        steps=32 * 250,
        checkpoint_seconds=0.05,
        envs=[{"id": "repeat_previous", "args": {"delay": 1, "length": 6}}],
        train=TINY | {"lr": {"loguniform": [1e-4, 1e-2]}},
        archs={"gru": {"core": "gru", "size": 8}},
        search={"repeats": 2, "trials": 2, "finalists": 2},
    )
    space = load_space(lab.folder / "lab.json")
    latest = "SELECT run_id, checkpoints.steps FROM checkpoints JOIN runs USING (run_id) WHERE status = 'running'"
    for number in (signal.SIGINT, signal.SIGKILL, signal.SIGTERM):
        before = set(lab.rows("SELECT run_id, steps FROM checkpoints"))
        driver = lab.start(SCRIPT, "--cpus", "1")
        wait_until(lambda before=before: set(lab.rows(latest)) - before, driver)
        processes = lab.processes()
        os.killpg(driver.pid, number)
        output = driver.communicate(timeout=PATIENCE)[0]
        if number == signal.SIGKILL:
            deadline = time.monotonic() + PATIENCE
            while still_alive(processes) and time.monotonic() < deadline:
                time.sleep(0.1)
        else:
            assert driver.returncode == 128 + number
            assert "run.py --space lab.json --cpus 1" in output and "Traceback" not in output
            assert ("running",) not in lab.rows("SELECT status FROM runs")
        assert len(processes) > 4 and not still_alive(processes)

    driver = lab.start_as_typed([INSTALLED[0], "resume", "results/lab"])
    wait_until(lambda: lab.rows("SELECT 1 FROM runs WHERE status = 'running'"), driver)
    with pytest.raises(InputError, match="Another command is writing"):
        sweep_in_this_process(space, lab.out)
    assert main(["status", str(lab.out)]) == 0 and "lab: running" in capsys.readouterr().out
    sockets = [each for process in lab.processes() for each in connections(process) if each.status == "LISTEN"]
    assert sockets and all(is_loopback(each.laddr.ip) for each in sockets)
    output = driver.communicate(timeout=PATIENCE)[0]
    assert driver.returncode == 0, output
    assert "14/14 runs" in output and "Report: results/lab/report/index.html" in output
    assert not lab.processes() and not list(lab.temp.iterdir())
    assert sorted(path.name for path in lab.out.glob("store*")) == ["store.sqlite"]
    assert lab.rows("SELECT command FROM launches")[-1] == ("memsweep resume results/lab",)

    sweep_in_this_process(space, lab.folder / "alone")
    assert results_of(lab.out) == results_of(lab.folder / "alone")


def connections(process):
    try:
        return process.net_connections("inet")
    except psutil.NoSuchProcess:
        return []


def is_worker(process):
    with suppress(psutil.NoSuchProcess):
        return process.name().startswith("ray::Worker") and process.status() != psutil.STATUS_ZOMBIE


def is_loopback(text):
    address = ipaddress.ip_address(text)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def test_a_script_survives_cells_that_raise_die_and_diverge(lab):
    coin = {"id": "coin.py:Coin"}
    envs = [coin | {"name": trouble, "args": {"trouble": trouble}} for trouble in ("die", "raise", "none")]
    envs.append(coin | {"name": "hot", "train": {"lr": 1e30}})
    lab.write_space(steps=320, envs=envs, train=TINY, archs={"mlp": {"core": "none"}})
    script = (
        "import signal, sys, sweeps;"
        "result = sweeps.run_sweep('lab.json', cpus=1, report=False);"
        "assert not {'ray', 'tensorflow', 'keras'} & sys.modules.keys();"
        "assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL;"
        "print('missing:', *(env for _, env in result.missing));"
        "sys.exit(result.exit_code)"
    )
    driver = lab.start([sys.executable, "-c", script])
    output = driver.communicate(timeout=PATIENCE)[0]
    assert driver.returncode == 1 and "missing: die raise hot" in output, output
    assert "1 failed: RuntimeError: the coin rolled away (coin.py, line 20)" in output
    assert "1 failed: Its process died 3 times" in output
    assert "1 diverged: The loss stopped being finite" in output
    assert lab.rows("SELECT env, score FROM runs WHERE status = 'done'") == [("none", 0.25)]
    assert str(lab.folder).encode() not in (lab.out / "store.sqlite").read_bytes()
    assert not lab.processes()


def test_packs_on_two_nodes_get_the_users_files_and_survive_the_loss_of_one(lab, tmp_path_factory):
    notebook = tmp_path_factory.mktemp("notebook")
    envs = [{"id": "coin.py:Coin", "args": {"notebook": str(notebook)}}]
    lab.write_space(steps=320, envs=envs, train=TINY, archs={"mlp": {"core": "none"}}, test={"seeds": 3, "episodes": 8})
    lab.environment |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    with tempfile.TemporaryDirectory(prefix="ray", dir="/tmp", ignore_cleanup_errors=True) as short:
        cluster = subprocess.Popen(
            [sys.executable, "-c", CLUSTER],
            cwd=short,
            env=lab.environment | {"TMPDIR": short},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        address = next(line.split()[1] for line in cluster.stdout if line.startswith("address "))
        driver = lab.start(INSTALLED, "--address", address, "--backend", "jax", "--pack", "2")
        wait_until(lambda: len(list(notebook.iterdir())) == 2, driver)
        (lab.folder / "rules.py").write_text("REWARD = -1")  # workers must not be reading this folder
        print(file=cluster.stdin, flush=True)
        (notebook / "removed").touch()
        output = driver.communicate(timeout=PATIENCE)[0]
        wait_until(lambda: not any(map(is_worker, lab.processes())), cluster)  # the cluster itself goes on
        lab.environment["TMPDIR"] = short  # where `auto` finds this cluster's address
        greedy = lab.start(INSTALLED, "--address", "auto", "--gpus-per-run", "0.5", "--out", "other")
        assert "needs a GPU" in greedy.communicate(timeout=PATIENCE)[0] and greedy.returncode == 2
        cluster.communicate("\n", timeout=PATIENCE)
    assert driver.returncode == 0, output
    assert (lab.out / "logs/sweep.log").read_text().count("lost its process") == 1
    assert lab.rows("SELECT DISTINCT machine ->> 'backend', machine ->> 'pack' FROM runs") == [("jax", 2)]
    runs = lab.rows("SELECT score, policy FROM runs")
    assert [score for score, _ in runs] == [0.25] * 3
    for _, policy in runs:
        assert "coin.py" in json.loads((lab.out / policy / "origin.json").read_text())["code"]["files"]
        assert len(list((lab.out / policy).iterdir())) > 1
    for node in ("head", "doomed"):
        assert str(lab.folder) not in (notebook / node).read_text()
