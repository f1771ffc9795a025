"""Commands that can be pasted, and output that goes to an awkward place."""

import os
import shlex
import subprocess
import sys

from sweeps.cli import main


def pasted(printed):
    return shlex.split(printed[printed.rindex("memsweep ") :])


def test_status_resumes_a_folder_where_it_is_now(bench, capsys):
    bench.run(bench.space(), events=9)
    moved = (bench.root / "out").rename(bench.root / "Ann's $HOME")
    assert main(["status", str(moved)]) == 0
    assert pasted(capsys.readouterr().out) == ["memsweep", "resume", str(moved)]


def test_a_folder_that_starts_with_a_dash_is_not_taken_for_an_option(bench, capsys, monkeypatch):
    bench.run(bench.space(), "-out", events=9)
    monkeypatch.chdir(bench.root)
    assert main(["status", "./-out"]) == 0
    assert pasted(capsys.readouterr().out) == ["memsweep", "resume", "./-out"]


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
    script = "import sys; from sweeps.terminal import say; input(); say('a'); say('b'); print('on', file=sys.stderr)"
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as process:
        process.stdout.close()
        process.stdin.write(b"\n")
        process.stdin.close()
        assert (process.stderr.read(), process.wait()) == (b"on\n", 0)
