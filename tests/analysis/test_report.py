import html
import io
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from markdown_it import MarkdownIt
from matplotlib.text import Text

import analysis
from analysis import plots, text
from analysis.findings import Findings
from analysis.plots import style
from analysis.reporting import SECTIONS, write_report
from analysis.reporting.page import Bullets, Plot, Section, Table, write_page
from analysis.store import writing
from sweeps.cli import main

ROOT = Path(__file__).parents[2]
ODD = ["<b>x</b>", "a_b & 50%", "$x$", "=1+1", "../x", "[y] \\z{", "_$\\bad$ |*"]
HIGH, LOW = [0.92, 0.95, 0.91, 0.97, 0.98], [0.2, 0.25, 0.22, 0.3, 0.21]
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")


@pytest.fixture(scope="module")
def report(made_up, tmp_path_factory):
    """Every section, with names that mean something in HTML, Markdown, LaTeX, mathtext, spreadsheets and paths."""
    folder = tmp_path_factory.mktemp("report")
    archs = {name: {} for name in ["none", *ODD[:4], *ODD[5:]]}
    made_up.write_sweep(folder, archs, {"../x": {}}, trials=12, points=10, probe=True)
    made_up.write_throughput(folder, "cpu", "$C$", {("$x$", 8): 100, ("$x$", 32): 200}, {("sb3", "$x$", 8): 25})
    made_up.write_throughput(folder, "gpu:0", "G", {("$x$", 8): 50, ("$x$", 32): 400, ("$x$", 64): None})
    with writing(folder) as store:
        for seed, status in ((100, "diverged"), (101, "failed")):
            change = "UPDATE runs SET status = ?, score = NULL, error = ? WHERE arch = '$x$' AND seed = ?"
            store.db.execute(change, (status, "<script>console.error(1)</script>", seed))
    return write_report(folder).parent


def prose(results):
    """The words of the answer, the scores and the caveats."""
    findings, words = Findings(results), []
    for block in (
        block for name in ("The answer", "Scores", "Method and caveats") for block in SECTIONS[name](findings)
    ):
        if isinstance(block, Table):
            words += block.shown.astype(str).to_numpy().ravel().tolist()
        elif not isinstance(block, Plot):
            words += block.items if isinstance(block, Bullets) else [block.text]
    return " ".join(words)


def test_every_section_table_and_figure_is_written(report):
    page, markdown = (report / "index.html").read_text(), (report / "report.md").read_text()
    # These three have their own tests.
    sections = [name for name in SECTIONS if name not in ("Horizons", "Ranking", "How big?")]
    assert re.findall("<h2>(.*)</h2>", page) == re.findall("^## (.*)", markdown, re.MULTILINE) == sections
    linked = set(re.findall(r'href="([^#"][^":]*)"', page))
    files = {path.relative_to(report).as_posix() for path in report.rglob("*.*")}
    assert linked == files - {"index.html", "report.md", ".memsweep-files"}
    assert all(re.fullmatch(r"(figures/)?[\w-]+\.(csv|tex|png|pdf)", name) for name in linked)
    assert b"/Type3" not in (report / "figures" / "scores.pdf").read_bytes()
    promised = {
        "scores": "arch env n failed solved mean low high",
        "aggregate": "arch metric value low high",
        "recommendation": "env arch config reason",
        "pairs": "arch_a arch_b env p_improve low high verdict",
    }
    for name, columns in promised.items():
        assert list(pd.read_csv(report / f"{name}.csv"))[: len(columns.split())] == columns.split()
    assert pd.read_csv(report / "problem_runs.csv").status.tolist() == ["diverged", "failed"]
    assert pd.read_csv(report / "throughput_peers.csv").ratio.tolist() == [4]
    assert pd.read_csv(report / "throughput_crossover.csv").gpu_ahead_from.tolist() == [32 * 64]
    assert pd.read_csv(report / "other_evaluations.csv").kind.unique().tolist() == ["info", "test_args"]


def test_names_stay_text(report):
    rendered = MarkdownIt("commonmark").enable("table").render((report / "report.md").read_text())
    for page in ((report / "index.html").read_text(), rendered):
        cells = {html.unescape(cell) for cell in re.findall("<td[^>]*>([^<]*)</td>", page)}
        assert set(ODD) <= cells
        assert "<b>" not in page
        assert "<script" not in page
    assert "'=1+1" in pd.read_csv(report / "scores.csv").arch.tolist()
    latex = (report / "scores.tex").read_text()
    assert all(name in latex for name in (r"a\_b \& 50\%", r"\$x\$", r"\textless{}b\textgreater{}x"))


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize("graphicx", [True, False])
def test_the_latex_compiles_and_fits_a_column(report, tmp_path, graphicx):
    body = "\n\n".join(rf"\noindent\input{{{path}}}" for path in report.glob("*.tex"))
    preamble = rf"\documentclass{{article}}\usepackage{{booktabs,longtable{',graphicx' * graphicx}}}\textwidth=3.25in"
    (tmp_path / "paper.tex").write_text(f"{preamble}\\begin{{document}}\n{body}\n\\end{{document}}\n")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace", timeout=120)
    assert run.returncode == 0, run.stdout[-2000:]
    assert not graphicx or "Overfull \\hbox" not in run.stdout, run.stdout


def test_figures_and_pages_show_labels_and_tables_for_programs_keep_names(made_up, tmp_path):
    labels = {"lstm": "Our $LSTM$", "gru[size=8]": "GRU", "none": "gru[size=8]"}
    info = {(arch, "x"): {"arch_label": label, "env_label": "Key maze"} for arch, label in labels.items()}
    info["gru[size=8]", "x"]["arch_grid"] = {"size": 8}
    made_up.write_scores(tmp_path, dict(zip(info, [HIGH, LOW, LOW], strict=True)), info=info)
    (ax,) = plots.scores(analysis.load(tmp_path), envs=["x"]).axes
    assert ax.get_title() == "Key maze"  # and a label that is another's name is not used
    assert [tick.get_text() for tick in ax.get_yticklabels()] == [r"Our \$LSTM\$", "GRU[size=8]", "none"]
    folder = write_report(tmp_path).parent
    assert "& Key maze " in (latex := (folder / "scores.tex").read_text()) and r"Our \$LSTM\$" in latex
    assert pd.read_csv(folder / "scores.csv")[["arch", "env"]].to_numpy().tolist() == list(map(list, info))
    assert pd.read_csv(folder / "recommendation.csv")[["env", "arch"]].to_numpy().tolist() == [["x", "lstm"]]
    assert set(pd.read_csv(folder / "pairs.csv").arch_b) == {"lstm", "gru[size=8]"}


def browse(page, tmp_path):
    """The page's DOM, its console messages and the requests that it made."""
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
    flags += " --disable-component-update --enable-logging=stderr --dump-dom"
    flags += " --no-sandbox" if hasattr(os, "geteuid") and os.geteuid() == 0 else ""
    log = tmp_path / "network.json"
    command = [CHROMIUM, *flags.split(), f"--user-data-dir={tmp_path / 'profile'}", f"--log-net-log={log}"]
    command += ["--host-resolver-rules=MAP * ~NOTFOUND", page.as_uri()]
    run = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120)
    # The browser's own requests have no initiator, or one of its own sites; a file's have an opaque one.
    started = [json.loads(line.rstrip("],\n")) for line in log.read_text().splitlines() if '"initiator":' in line]
    requests = [event["params"]["url"] for event in started if re.match("null|file:", event["params"]["initiator"])]
    return run.stdout, [line for line in run.stderr.splitlines() if ":CONSOLE" in line], requests


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on PATH")
def test_the_page_loads_alone_with_no_request_or_console_error(report, tmp_path):
    alone = Path(shutil.copy(report / "index.html", tmp_path))
    dom, console, requests = browse(alone, tmp_path)
    assert dom.count('<img src="data:image/png') == len(list(report.glob("figures/*.png")))
    assert (console, requests) == ([], [])

    alone.write_text('<img src="http://page.invalid/x.png"><script>console.error("noticed")</script>')
    _, console, requests = browse(alone, tmp_path)
    assert "noticed" in "".join(console)
    assert requests == ["http://page.invalid/x.png"]


def test_twelve_architectures_fit_their_figures(made_up, tmp_path):
    archs = {name: {} for name in ("none", "lstm", "$x$", "linear_attention", "mingru")}
    archs |= {
        f"gtrxl[memory_length={m},num_heads={h}]": {"memory_length": m, "num_heads": h} for m in (8, 64) for h in (1, 4)
    }
    archs |= {f"lru[size={size}]": {"size": size} for size in (32, 64, 128)}
    envs = {f"popgym-RepeatPreviousEasy-v0[delay={delay}]": {"delay": delay} for delay in (2, 8)}
    findings = Findings(analysis.load(made_up.write_sweep(tmp_path, archs, envs, trials=0, points=5)))
    assert len({look.color for look in style.looks(findings.results).values()}) == 12
    drawn = [block for blocks in SECTIONS.values() for block in blocks(findings) if isinstance(block, Plot)]
    assert {"memory_delay", "grid_size", "grid_heatmap", "cost_params"} <= {plot.name for plot in drawn}
    for plot in drawn:
        figure = plot.draw()
        figure.draw_without_rendering()
        extent, (width, height) = figure.get_tightbbox(), figure.get_size_inches()
        assert min(extent.x0, extent.y0, width - extent.x1, height - extent.y1) > -0.01, plot.name
        for ax in figure.axes:
            assert ax.has_data(), plot.name
            assert not any(key.get_window_extent().overlaps(ax.get_tightbbox()) for key in figure.legends), plot.name
        assert not any(re.search(r"(?<!\\)\$", label.get_text()) for label in figure.findobj(Text)), plot.name


def test_curves_end_where_the_shortest_seed_does(made_up, tmp_path):
    made_up.write_scores(tmp_path, {("a", "e"): [0.2, 0.6]})
    with writing(tmp_path) as store:
        store.db.execute("UPDATE curves SET steps = 1500 WHERE return_mean = 0.6")
    mean, longer_seed = plots.learning_curves(analysis.load(tmp_path)).axes[0].lines
    assert mean.get_xydata().tolist() == [[500, 0], [1000, pytest.approx(0.25)]]
    assert longer_seed.get_xydata().tolist() == [[1500, 0.6]]


def test_the_answer_says_who_wins_where_and_at_what_cost(made_up, tmp_path):
    scores = {("none", "x"): LOW, ("lstm", "x"): HIGH, ("none", "y"): LOW, ("lstm", "y"): LOW}
    scores |= {(arch, "z"): [score + 0.02 for score in HIGH] for arch in ("none", "lstm")}
    searched = {("lstm", "x"): {"searched": {"size": {"choice": [1, 2, 4]}}}}
    costly = {("lstm", "x"): {"params": 3000, "seconds": 20.0, "draw": {"size": 4}}}
    made_up.write_scores(tmp_path, scores, info=searched, run=costly)
    with writing(tmp_path) as store:
        store.db.execute("UPDATE launches SET notes = ?", ['["Test seeds were added later."]'])
    answer = prose(analysis.load(tmp_path)).replace("\N{MULTIPLICATION SIGN}", "x")
    for sentence in (
        "x lstm with size=4 median 0.950, solved 3 of 5 The configuration lstm with size=4 is better than the",
        '"none" (median 0.950 against 0.220, solved 3 of 5 against 0 of 5, mean 0.946 against 0.236).',
        "It takes 3.0x the parameters and 2.0x the training time",
        "No memory is needed at this budget: no core beats the memoryless floor. The data cannot tell it from lstm",
        "nothing clearly beats the memoryless floor",
        "the memoryless floor solves it",
        "more than 2x apart: lstm has 3.0x those of none on x",
        "edge of a searched range, where a wider one might score higher: lstm on x (size)",
        "Test seeds were added later.",
        "up to 52% of further ones could still fail",
    ):
        assert sentence in answer


def test_the_answer_warns(made_up, tmp_path):
    scores = {
        "one": [1],
        "split": [1, 1, 0.98, 0.1, 0.12],
        "same": [1] * 5,
        "few": [0.5, "diverged", "running"],
        "no": [],
    }
    made_up.write_scores(
        tmp_path, {(arch, "e"): s for arch, s in scores.items()}, meta={"quick": True}, score_range=None
    )
    answer = prose(analysis.load(tmp_path))
    for warning in (
        "is a smoke run",
        "not finished: 1 run",
        "No result for no on e",
        "1 test seed missing",
        "1 test seed diverged",
        "no interval and no verdict: one on e",
        "are fragile: few on e",
        "low group: split on e",
        "Every seed scored the same: same on e",
        "No score range gives the best that can be had on e",
    ):
        assert warning in answer


@pytest.mark.parametrize("scores", [{}, {("a", "e"): []}, {("a", "e"): ["failed", "running"], ("b", "e"): ["failed"]}])
def test_a_store_without_scores_gets_a_report_while_it_is_written(made_up, tmp_path, scores):
    made_up.write_scores(tmp_path, scores)
    with writing(tmp_path) as store:
        store.set_meta(uncommitted=True)
        page = write_report([tmp_path]).read_text()
    assert "nothing to compare" in page
    assert "<img" not in page


def test_throughput_alone_gets_a_report_from_the_script(made_up, tmp_path):
    made_up.write_throughput(tmp_path / "speed", "cpu", "C", {("lstm", 8): 1234})
    command = [sys.executable, "-X", "importtime", ROOT / "analysis" / "report.py", "speed", "--out", "here"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    page = (tmp_path / run.stdout.strip()).read_text()
    assert re.findall("<h2>(.*)</h2>", page) == ["The answer", "Throughput", "Provenance"]
    assert "1,234 for lstm" in page
    assert not re.search(r"\| +(ray|tensorflow|sweeps|archs)$", run.stderr, re.MULTILINE)


def test_the_same_store_gives_the_same_files_and_stale_ones_go(made_up, tmp_path):
    made_up.write_scores(tmp_path, {(arch, env): LOW if arch == "a" else HIGH for arch in "ab" for env in "xy"})

    def write(out):
        results = analysis.load(tmp_path)
        blocks = [Plot("p", "", lambda: plots.aggregates(results)), Table("t", "", Findings(results).pairs)]
        write_page("Title", [Section("One", blocks)], out)
        return {path.name: path.read_bytes() for path in out.rglob("*.*")}

    assert write(tmp_path / "first") == write(tmp_path / "second")
    (tmp_path / "first" / "mine.csv").write_text("kept")
    write_page("Title", [Section("One", [Bullets(["x"])])], tmp_path / "first")
    assert {path.name for path in (tmp_path / "first").rglob("*.*")} == {
        ".memsweep-files",
        "index.html",
        "report.md",
        "mine.csv",
    }


def test_export(made_up, tmp_path, capsysbinary):
    made_up.write_scores(tmp_path, {("=1+1", "e"): [-0.25, "failed"]}, info={("=1+1", "e"): {"arch_grid": {"size": 8}}})

    def export(*options):
        assert main(["export", str(tmp_path), *options]) == 0
        return io.BytesIO(capsysbinary.readouterr().out)

    first = pd.read_csv(export("--table", "runs")).iloc[0]
    assert (first.arch, first.score, first["size"], first.superseded) == ("'=1+1", -0.25, 8, 0)
    assert [(row["arch"], row["score"]) for row in json.load(export("--format", "json"))] == [
        ("=1+1", -0.25),
        ("=1+1", None),
    ]
    assert pd.read_parquet(export("--table", "curves", "--format", "parquet")).steps.tolist() == [500, 1000] * 2
    assert pd.read_csv(export("--table", "throughput")).empty
    assert main(["export", str(tmp_path / "nowhere")]) == 2


def test_the_notebook_example_in_the_manual_runs(made_up, tmp_path, monkeypatch):
    made_up.write_scores(tmp_path / "results" / "gtrxl_vs_lstm", {("lstm", "tmaze"): LOW, ("gtrxl", "tmaze"): HIGH})
    monkeypatch.chdir(tmp_path)
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text(), re.DOTALL)
    exec(example, {})
    assert (tmp_path / "curves.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(
    ("value", "places", "shown"),
    [
        (0.0001, 3, "0.0001"),
        (-0.00042, 3, "\N{MINUS SIGN}0.00042"),
        (1.25e-10, 8, "1.25e-10"),
        (0.4, 0, "0.4"),
        (0.25, 3, "0.250"),
        (1234.56, 0, "1,235"),
        (0.0, 3, "0.000"),
        (0.1 + 0.2 - 0.3, 3, "0.000"),
        (float("nan"), 3, "\N{EN DASH}"),
    ],
)
def test_a_score_is_never_rounded_away(value, places, shown):
    assert text.score(value, places) == shown


@pytest.mark.parametrize("score_range", [None, (0, 1)])
def test_tiny_scores_keep_their_digits_on_every_page(made_up, tmp_path, score_range):
    made_up.write_scores(tmp_path, {("lstm", "trade"): [0.0001, 0.0001]}, score_range=score_range)
    folder = write_report(tmp_path).parent
    shown = "0.0001" if score_range else "0.0001000"  # without a range, the scale is as small as the scores
    assert f">median {shown}" in (folder / "index.html").read_text()
    assert f"| 2 | {shown} |" in (folder / "report.md").read_text()
    assert re.search(r"textbf{0\.00010*}", (folder / "scores.tex").read_text())


def test_an_environment_named_all_is_apart_from_the_aggregate(made_up, tmp_path):
    scores = {("a", "all"): HIGH, ("b", "all"): LOW, ("a", "x"): LOW, ("b", "x"): HIGH}
    results = analysis.load(made_up.write_scores(tmp_path, scores))
    assert results.table("pairs")[["env", "verdict"]].to_numpy().tolist() == [
        ["all (environment)", "worse"],
        ["x", "better"],
        ["all", "unclear"],
    ]
    assert results.table("scores").env.unique().tolist() == ["all (environment)", "x"]
    assert "all (environment) a median 0.950" in prose(results)
    assert [ax.get_title() for ax in plots.scores(results).axes] == ["all (environment)", "x"]
    assert len(plots.improvement(results).axes[0].get_yticklabels()) == 1
