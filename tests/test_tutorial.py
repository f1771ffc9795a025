"""docs/tutorial.md as it stands, on a smaller budget."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest

import analysis
from sweeps.cli import main

pytestmark = pytest.mark.usefixtures("one_probe")

PAGE = (Path(__file__).parents[1] / "docs" / "tutorial.md").read_text(encoding="utf-8")
SMALLER = ["--set", "steps=30k", "archs.gtrxl=null", "search.repeats=2", "search.trials=1"]


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def test_the_tutorial_leads_to_a_table(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for file in blocks("python") + blocks("yaml"):
        Path(file.split()[1]).write_text(file)
    compare, *study, _ = (shlex.split(line, comments=True)[1:] for line in "".join(blocks("sh")).splitlines())
    for words in [[*compare, "--dry-run"], *study]:
        assert main([*words, "--cpus=1", *SMALLER * (words[0] == "run")]) == 0
    said = capsys.readouterr().out
    assert re.search(r"gru (is better than|cannot be told from) .*mlp", said)

    ours, placed = analysis.load("results/paper"), analysis.load("results/place-gru")
    assert placed.archs == ["gru"] and set(placed.runs.steps) == set(ours.runs.steps)
    scores = pd.read_csv("results/place-gru/report/scores.csv").set_index("arch")
    assert (scores.params[["lstm", "gru"]] / 20_000).between(0.9, 1.1).all() and (scores.searches == 2).all()
    assert scores["mean"]["mlp"] < 0.45 < scores["mean"]["gru"]  # the likeliest count has a chance of 20 in 64

    (paper,) = blocks("latex")
    table, figure = map(Path, re.findall(r"{(results/.*?)}", paper))
    assert all(label in table.read_text() for label in ("Counting flashes", "No memory", "LSTM", "GRU"))
    assert figure.read_bytes().startswith(b"%PDF")
    if shutil.which("pdflatex"):
        Path("paper.tex").write_text(paper)
        subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], check=True, capture_output=True)

    arch, policy = re.search(r"On lamp, use (\w+).*?policy is saved in (\S+)", said, re.DOTALL).groups()
    tests = ours.runs.query("phase == 'test'").set_index("run_id")  # tests/archs/test_export.py exports such a folder
    assert Path(policy, "weights.npz").is_file() and tests.arch[Path(policy).name] == arch

    for options, words in [
        ("lstm", "another with --name"),
        ("gru --out results/paper", "would replace the sweep"),
        ("gru --set steps=1M", "archs.gru.steps"),
    ]:
        assert main(["place", "--among", "results/paper", *options.split()]) == 2
        assert words in capsys.readouterr().err
