"""Commands that can be pasted, and output that goes to an awkward place."""

import os
import shlex
import subprocess
import sys

import pytest

from sweeps.cli import main
from sweeps.search.pasting import how_to_resume


def pasted(printed):
    return shlex.split(printed[printed.rindex("memsweep ") :])


def test_status_resumes_a_folder_where_it_is_now(bench, capsys):
    bench.run(bench.space(), events=9)
    moved = (bench.root / "out").rename(bench.root / "Ann's $HOME")
    assert main(["status", str(moved)]) == 0
    assert pasted(capsys.readouterr().out) == ["memsweep", "run", "--space", "demo", "--out", str(moved)]


@pytest.mark.parametrize("out", ["--out old", "--out=old", "--ou 'the old'", ""])
def test_the_command_to_resume_finds_the_space_from_another_folder(out, tmp_path, monkeypatch):
    (tmp_path / "my work/results").mkdir(parents=True)
    (tmp_path / "my work/s.yaml").touch()
    monkeypatch.chdir(tmp_path)
    launched_as = f"python sweeps/run.py {out} --space s.yaml --set 'train.lr={{choice: [1, 2]}}'"
    printed = how_to_resume(launched_as, tmp_path / "my work/results", {"space_folder": ".."})
    options = ["--set", "train.lr={choice: [1, 2]}", "--out", str(tmp_path / "my work/results")]
    assert pasted(printed) == ["memsweep", "run", "--space", "my work/s.yaml", *options]


def test_best_quotes_its_path(bench, capsys):
    bench.run(bench.space("search.trials=1"), "my results")
    assert main(["best", str(bench.root / "my results")]) == 0
    assert pasted(capsys.readouterr().err) == ["memsweep", "run", "--space", str(bench.root / "my results/best.yaml")]


def test_names_that_the_terminal_cannot_encode(bench):
    bench.run(bench.space("search.trials=1", archs={"记忆": {"core": "none"}}))
    command = [
        sys.executable,
        "-c",
        "import sys, sweeps.cli; sys.exit(sweeps.cli.main())",
        "status",
        bench.root / "out",
    ]
    shown = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert rb"\u8bb0\u5fc6" in shown


def test_a_closed_output_stops_nothing(tmp_path):
    script = (
        "import sys; from sweeps.search.terminal import say; input(); say('a'); say('b'); print('on', file=sys.stderr)"
    )
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as process:
        process.stdout.close()
        process.stdin.write(b"\n")
        process.stdin.close()
        assert (process.stderr.read(), process.wait()) == (b"on\n", 0)
