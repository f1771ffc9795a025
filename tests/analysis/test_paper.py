"""The table for a paper."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

import analysis

HIGH, LOW = [0.92, 0.95, 0.91, 0.97, 0.98, 0.93], [0.2, 0.25, 0.22, 0.3, 0.21, 0.26]
SMALL, LARGE = "gtrxl[num_heads=1,memory_length=8]", "gtrxl[num_heads=4,memory_length=8]"


@pytest.fixture(scope="module")
def results(made_up, tmp_path_factory):
    near = [score - 0.01 for score in HIGH]
    columns = {
        "repeat_previous[delay=2]": {"none": LOW, "lstm": near, SMALL: HIGH, LARGE: LOW},
        "repeat_previous[delay=8]": {"none": LOW, "lstm": HIGH, SMALL: [*LOW[:4], "diverged"]},
        "CartPole-v1": {"none": [500 * score for score in LOW], "lstm": [500 * score for score in HIGH]},
    }
    scores = {(arch, env): own for env, column in columns.items() for arch, own in column.items()}
    grids = {SMALL: {"num_heads": 1, "memory_length": 8}, LARGE: {"num_heads": 4, "memory_length": 8}}
    info = {
        (arch, env): {"arch_grid": grids.get(arch, {})}
        | ({"score_range": (0, 500)} if "Cart" in env else {"env_grid": {"delay": int(env[-2])}})
        for arch, env in scores
    }
    run = {("lstm", "CartPole-v1"): {"params": 18_432}}
    return analysis.load(made_up.write_scores(tmp_path_factory.mktemp("paper"), scores, info=info, run=run))


def rows(table):
    lines = [line for line in str(table).splitlines() if " & " in line and not line.startswith(" & ")]
    return [re.sub(r"\\textbf{(.*?)}", r"*\1*", line.partition(r" \\")[0]).split(" & ") for line in lines]


def test_architectures_by_tasks_with_the_best_and_its_equals_in_bold(results):
    assert rows(results.paper_table()) == [
        ["Architecture", "Params", "delay 2", "delay 8", "CartPole-v1"],
        ["No memory", "1k", "0.24", "0.24", "120.00"],
        ["LSTM", "1k--18k", "*0.93*", "*0.94*", "*471.67*"],
        ["GTrXL, 1 head, memory length 8", "1k", "*0.94*", r"\textsuperscript{a,b,c}\,0.23", "--"],
        ["GTrXL, 4 heads, memory length 8", "1k", "0.24", "--", "--"],
    ]
    latex = str(results.paper_table())
    assert r"\multicolumn{2}{c}{Repeat previous}" in latex
    assert r"Mean test return after 1k steps, over n = 6 seeds, with its 95\% interval." in latex
    assert "(a) Collapsed in training. (b) Counts diverged runs as failures. (c) Has n = 5 seeds." in latex


def test_leaving_the_best_out_makes_no_other_bold(results):
    table = results.paper_table(archs=["none"], envs="CartPole-v1")
    assert rows(table)[1:] == [["No memory", "1k", "120"]]
    assert "The best on a task may be left out" in table.caption
    assert "<td>No memory</td>" in table._repr_html_() and "<b>" not in table._repr_html_()


def test_the_caption_has_the_unit_and_each_diagnosis():
    results = analysis.load(Path(__file__).parents[2] / "results/reference/gtrxl_vs_lstm")
    table, diagnoses = results.paper_table(), results.table("scores").set_index(["arch", "env"]).diagnosis
    assert "over n = 6 independent searches" in table.caption
    letter = re.search(r"\((\w)\) Was still improving\.", table.caption)[1]
    marked = [letter in entry.marks for row in table.rows for entry in row.entries]
    assert marked == [
        "still_improving" in diagnoses.get((arch, env), "") for arch in results.archs for env in results.envs
    ]


def test_the_caption_says_when_bold_means_nothing(made_up, tmp_path):
    made_up.write_scores(tmp_path, {("a", "e"): HIGH[:2], ("b", "e"): LOW[:2]}, meta={"quick": True})
    caption = analysis.load(tmp_path).paper_table().caption
    assert "On E, the runs are too few to detect any gap" in caption and "smoke run" in caption


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_it_compiles_and_fits_a_page_of_two_columns(results, made_up, tmp_path):
    many = {(f"core_{arch}", f"task_{env}"): [-0.5] for arch in range(41) for env in range(11) if arch * env == 0}
    large = analysis.load(made_up.write_scores(tmp_path, many, meta={"compare": []}, score_range=(-1, 1)))
    tables = [results.paper_table(), results.paper_table(envs="CartPole-v1"), large.paper_table()]
    assert [str(table).count(r"\caption") for table in tables] == [1, 1, 4]
    preamble = r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "paper.tex").write_text("\n".join([preamble, *map(str, tables), r"Text.\end{document}"]))
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace", timeout=120)
    assert run.returncode == 0 and not re.search("Overfull|too large", run.stdout), run.stdout
