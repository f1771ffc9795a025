import os
import subprocess
import sys
from pathlib import Path

import pytest
from gymnasium import spaces

import analysis
from archs.interface import Interface
from archs.network import Network
from archs.spec import NetworkSpec
from sweeps import machine
from sweeps.cli import main
from sweeps.envs.make import describe_env
from sweeps.spec import TrainConfig
from sweeps.speed.arithmetic import flops_per_step
from sweeps.speed.benchmark import measure, share_of_peak
from sweeps.speed.devices import Device
from sweeps.speed.points import make_points, workloads

pytestmark = pytest.mark.usefixtures("one_probe")

SCRIPT = Path(machine.__file__).with_name("throughput.py")
CPU, GPU = Device("cpu", "a CPU"), Device("gpu:1", "a GPU")
SMALL = "--set train.num_envs=4 train.rollout_length=8 train.max_seq_len=4 train.num_epochs=1 train.num_minibatches=1"
ENVS = """
import gymnasium
class Hungry(gymnasium.Wrapper):
    def step(self, action):
        raise MemoryError("no room")
def hungry():
    return Hungry(gymnasium.make("CartPole-v1"))
"""


@pytest.mark.parametrize(
    ("core", "observation", "each_step", "shared"),
    [
        ("lstm", spaces.Box(0, 1, (4,)), 4 * 64 + 2 * 64 * 256, 0),
        # A step only finds its symbol. The encoder and the input's projection run once for each of the 4.
        ("lstm", spaces.Discrete(4), 4 * 4 + 64 * 256, 4 * (4 * 64 + 64 * 256)),
        # 18 square matrices. Each of 2 heads scores and averages 17 inputs, and together they score 17 positions.
        # Shared is the projection of those positions.
        ("gtrxl", spaces.Box(0, 1, (4,)), 4 * 64 + 18 * 64 * 64 + 5 * 17 * 64, 17 * 64 * 64),
        ("none", spaces.Box(0, 1, (12, 12, 3)), 6 * 6 * 16 * 48 + 576 * 64, 0),
    ],
)
def test_flops_by_hand(core, observation, each_step, shared):
    network = NetworkSpec(interface=Interface.of(observation, spaces.Discrete(4)), core=core)
    train = TrainConfig(num_envs=32, rollout_length=64, num_epochs=4, num_minibatches=4)
    assert flops_per_step(network, train) == 2 * ((each_step + 64 * 5) * 13 + shared * (1 + 3 * 16) / 2048)


def test_one_slow_reading_of_the_peak_does_not_flatter_its_point():
    work = {"flops_per_step": 2.0, "steps_per_second": 10.0}
    readings = [("cpu", "float32", 25), ("cpu", "float32", 80), ("cpu", "bfloat16", 40), ("gpu:0", "float32", 2000)]
    rows = [work | {"device": device, "precision": kind, "matmul_rate": rate} for device, kind, rate in readings]
    rows.append({"device": "cpu", "precision": "float32", "status": "failed"})
    share_of_peak(rows)
    assert [row.get("matmul_share") for row in rows] == [0.25, 0.25, 0.5, 0.01, None]


def test_a_grid_applies_where_its_key_exists_and_peers_match_our_sizes():
    _, cells = workloads(None, None, ["repeat_previous"], ["archs.gtrxl.size=32"])
    points = make_points(cells, ["memory_length=8,24"], None, [CPU, GPU], with_peers=True)
    ours = [(p.arch, p.grid, p.device.label) for p in points if p.engine == "fused"]
    assert ours[:3] == [("lstm", {}, "cpu"), ("lstm", {}, "gpu:1"), ("gtrxl", {"memory_length": 8}, "cpu")]
    assert len(ours) == 6
    stock = [p.config.rllib_model for p in points if p.engine == "rllib_stock"]
    assert [model.get("attention_memory_inference") for model in stock] == [None, 8, 24]
    assert (stock[0]["lstm_cell_size"], stock[1]["attention_dim"], stock[1]["attention_head_dim"]) == (64, 32, 16)


def test_the_stock_peer_gets_our_convolutions_and_every_measurement(tmp_path):
    small = ["train.num_envs=4", "train.rollout_length=32", "train.num_epochs=1"]
    _, cells = workloads(None, ["lstm"], ["visual_match"], small)
    (stock,) = [point for point in make_points(cells, [], None, [CPU], True) if point.engine == "rllib_stock"]
    (row,) = measure([stock], 1, tmp_path / "log")
    ours = Network(cells[0].config({}).network(describe_env(stock.config.env).interface))
    assert row["status"] == "done" and row["params"] == ours.param_count
    assert all(row[f"{part}_share"] > 0 for part in ("env", "acting", "learning"))
    assert 0 < row["latency_p50"] <= row["latency_p99"] and row["compile_seconds"] > 0


def test_a_process_sees_only_its_own_device(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    assert [device.environment()["CUDA_VISIBLE_DEVICES"] for device in (CPU, GPU)] == ["", "5"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--devices tpu", "not a device"),
        ("--archs lsmt", "'lstm'"),
        ("--engines fuse", "'fused'"),
        ("--backends torch", "Choose tensorflow or jax"),
        ("--packs 1,0", "'0' is none"),
        ("--grid num_env=4", "'num_envs'"),
        ("--grid max_seq_len=48", "must divide"),
        ("--space lstm_size --archs lstn", "has no 'lstn'"),
        pytest.param("--devices gpu", "[gpu]", marks=pytest.mark.skipif(bool(machine.visible_gpus()), reason="a GPU")),
    ],
)
def test_bad_input(arguments, message, tmp_path, capsys):
    assert main(["throughput", *arguments.split(), "--out", str(tmp_path / "out")]) == 2
    assert message in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_a_point_out_of_memory_is_recorded_and_the_rest_go_on(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MEMSWEEP_COMPILE_CACHE", str(tmp_path / "usual"))
    (tmp_path / "envs.py").write_text(ENVS)
    options = f"--archs=none --envs=envs.py:hungry,tmaze --devices=cpu --repeats=2 --packs=2 {SMALL}"
    assert main(["throughput", *options.split()]) == 0
    hungry, fine = analysis.load("results/throughput").throughput.itertuples()
    assert (hungry.status, fine.status) == ("out_of_memory", "done")
    assert 0 < fine.steps_per_second_low <= fine.steps_per_second <= fine.steps_per_second_high
    assert fine.env_share + fine.acting_share + fine.learning_share == pytest.approx(1)
    assert 0 < fine.latency_p50 <= fine.latency_p99 and fine.peak_bytes > 0 and fine.compile_seconds > 0
    assert "out of memory" in (tmp_path / "results/throughput/report/report.md").read_text()
    assert not (tmp_path / "usual").exists()  # or the next benchmark would time a load as its compiling


def test_packs_are_measured_and_drawn_without_tensorflow_ray_or_optuna(tmp_path):
    for name in ("tensorflow", "ray", "optuna"):
        (tmp_path / f"{name}.py").write_text("raise ModuleNotFoundError")
    options = f"--archs none --envs tmaze --devices cpu --backends jax --packs 1,3 --repeats 1 --out out {SMALL}"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    environment["XLA_FLAGS"] += " --xla_backend_optimization_level=0"  # no speed is checked
    subprocess.run([sys.executable, SCRIPT, *options.split()], cwd=tmp_path, env=environment, check=True)
    rows = analysis.load(tmp_path / "out").throughput
    assert rows[["backend", "pack", "status"]].to_numpy().tolist() == [["jax", 1, "done"], ["jax", 3, "done"]]
    assert (tmp_path / "out/report/figures/steps_per_second_by_pack.png").exists()


@pytest.mark.skipif(bool(machine.visible_gpus()), reason="a GPU")
def test_gpu_check_fails_without_a_gpu(tmp_path):
    ended = subprocess.run([sys.executable, "-m", "sweeps.speed.gpu_check", "--out", tmp_path], capture_output=True)
    assert ended.returncode == 2 and b"DEVICE=cpu" in ended.stderr


@pytest.mark.gpu
def test_every_gpu_is_measured(tmp_path):
    assert main(["throughput", "--archs=lstm", "--envs=tmaze", "--devices=gpu", f"--out={tmp_path}"]) == 0
    rows = analysis.load(tmp_path).throughput
    assert tuple(rows.device_name) == machine.visible_gpus() and (rows.peak_bytes > 0).all()
