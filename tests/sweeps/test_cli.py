import shlex
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from sweeps.cli import main

ROOT = Path(__file__).parents[2]
SMALL = "envs: [tmaze]\narchs: {m: {core: none}}\n"


@pytest.fixture
def folder(tmp_path, monkeypatch, one_probe):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    (tmp_path / "small.yaml").write_text(SMALL)
    return tmp_path


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("run --space gtrxl_vs_lsmt", "gtrxl_vs_lstm"),
        ("run --space small.yaml --set archs.m.core=lstn", "lstm"),
        ("run --space small.yaml --cpus 0", "--cpus 0"),
        ("run --space small.yaml --cpus 100000", "may use from 1 to"),
        ("run --space small.yaml --gpus-per-run 0.25", "needs a GPU"),
        ("run --space small.yaml --gpus-per-run 2", "share of one GPU"),
        ("run --space small.yaml --gpus-per-run nan", "share of one GPU"),
        ("run --space small.yaml --cpus 1 --set 'envs=[{id: CartPole-v1, workers: 2}]'", "needs 3 CPUs"),
        ("run --space small.yaml --address no-port", "HOST:PORT"),
        ("run --space small.yaml --out small.yaml", "Cannot write to small.yaml"),
        ("status nowhere", "holds no store.sqlite"),
        ("resume nowhere", "holds no store.sqlite"),
        ("best nowhere", "holds no store.sqlite"),
    ],
)
def test_bad_input_exits_with_2_and_leaves_nothing(folder, capsys, words, message):
    assert main(shlex.split(words)) == 2
    assert message in capsys.readouterr().err
    assert [path.name for path in folder.iterdir()] == ["small.yaml"]


def test_an_address_where_nothing_listens_is_refused_at_once(folder, capsys):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        assert main(["run", "--space", "small.yaml", "--address", f"127.0.0.1:{reserved.getsockname()[1]}"]) == 2
    assert "no Ray cluster answers" in capsys.readouterr().err


def test_an_unknown_command_gets_the_nearest(capsys):
    with pytest.raises(SystemExit) as stop:
        main(["stauts"])
    assert stop.value.code == 2 and "Did you mean 'status'?" in capsys.readouterr().err
    assert main([]) == 2


def test_list_names_spaces_cores_and_tasks(capsys):
    assert main(["list"]) == 0
    shown = capsys.readouterr().out
    assert all(name in shown for name in ("gtrxl_vs_lstm", "linear_attention", "tmaze"))


def test_the_script_runs_its_own_clone(tmp_path):
    for package in ("sweeps", "analysis", "archs"):
        shutil.copytree(ROOT / package, tmp_path / "clone" / package)
    (tmp_path / "clone/sweeps/spaces/only_here.yaml").write_text(SMALL)
    (tmp_path / "analysis.py").write_text("raise SystemExit(9)")
    command = [sys.executable, "clone/sweeps/run.py", "--space", "only_here", "--dry-run"]
    assert "1 cell, 24 runs" in subprocess.check_output(command, cwd=tmp_path, text=True)
