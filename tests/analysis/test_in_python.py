"""The report's tables and figures, as a notebook gets them."""

import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import analysis
from analysis import plots
from sweeps.search.sweep import SweepResult

ARCHS = {"none": {}, "lstm": {}, "gru": {}, "lru[size=8]": {"size": 8}, "lru[size=16]": {"size": 16}}
ENVS = {"recall[delay=2]": {"delay": 2}, "recall[delay=4]": {"delay": 4}}
HIGH, LOW = [0.92, 0.95, 0.91, 0.97, 0.98], [0.2, 0.25, 0.22, 0.3, 0.21]


@pytest.fixture(scope="module")
def results(made_up, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    made_up.write_sweep(folder, ARCHS, ENVS, trials=2, seeds=2, points=4, probe=True)
    made_up.write_throughput(folder, "cpu", "C", {(arch, n): 10 * n for arch in ("gru", "lstm") for n in (8, 32)})
    return analysis.load(folder)


def words_in(axes):
    legends = [text for ax in axes if ax.get_legend() for text in ax.get_legend().get_texts()]
    labels = [text for ax in axes for text in ax.get_yticklabels()]
    return " ".join([*(text.get_text() for text in (*legends, *labels)), *(ax.get_title() for ax in axes)])


def test_every_figure_picks_architectures_and_draws_on_a_users_axes(results):
    assert {"scores", "curves_steps", "memory_delay", "grid_size", "memory_wipe", "test_delay"} < set(results.figures)
    for name in results.figures:
        mine = Figure(figsize=(5, 4))
        with pytest.raises(ValueError, match=r"has \d+ panel") as refusal:
            results.figure(name, ax=[mine.add_subplot()] * 99)
        mine.clear()
        axes = mine.subplots(1, int(re.search(r"\d+", str(refusal.value))[0]), squeeze=False)
        assert results.figure(name, archs=["lstm", "lru"], ax=axes) is mine
        assert all(ax.has_data() for ax in axes.flat), name
        assert re.search("lstm|lru", words := words_in(mine.axes)) and not re.search("gru|none", words), name
        assert (mine.axes, mine.legends, mine.get_size_inches().tolist()) == (list(axes.flat), [], [5, 4]), name


def test_picking_changes_no_number_and_no_colour(made_up, tmp_path):
    scores = {("none", "e"): [0.0] * 5, ("best", "e"): [2.0] * 5, ("mid", "e"): HIGH}
    results = analysis.load(made_up.write_scores(tmp_path, scores, score_range=None))
    whole = results.figure("aggregate").axes[1].collections[2]
    for figure in (results.figure("aggregate", archs="mid"), plots.aggregates(results, archs=["mid"])):
        (alone,) = figure.axes[1].collections
        assert alone.get_segments()[0][0, 0] == pytest.approx(np.mean(HIGH) / 2)  # from the floor to the best
        assert alone.get_color().tolist() == whole.get_color().tolist()
    ax = Figure().add_subplot()
    plots.learning_curves(results, ["e"], "seconds", archs="best", ax=ax)
    assert [line.get_xydata().tolist() for line in ax.lines] == [[[5, 0], [10, 2]]]


def test_tables_have_a_column_for_each_setting(results):
    for name in results.tables:
        table = results.table(name)
        assert table.columns.is_unique and not {"draw", "config", "grid"} & set(table), name
    runs = results.table("runs").set_index("run_id")
    assert runs.loc["lru[size=16]/recall[delay=4]/test/100", ["size", "delay"]].tolist() == [16, 4]
    drawn = results.runs.set_index("run_id").draw["gru/recall[delay=2]/search/1"]
    assert all(f'"{key}": {runs[key]["gru/recall[delay=2]/search/1"]}' in drawn for key in ("size", "lr"))
    assert results.table("aggregate", archs="lru")["size"].unique().tolist() == [8, 16]
    assert results.table("costs", archs="lru", envs="recall[delay=4]")[["size", "delay"]].to_numpy().tolist() == [
        [8, 4],
        [16, 4],
    ]
    pairs, picked = results.table("pairs"), results.table("pairs", archs=["lstm", "gru"])
    pd.testing.assert_frame_equal(picked, pairs.query("arch_a == 'gru' and arch_b == 'lstm'").reset_index(drop=True))


def test_a_setting_never_replaces_a_result(made_up, tmp_path):
    made_up.write_scores(tmp_path, {("a", "e"): LOW}, run={("a", "e"): {"config": {"steps": 7, "train": {"lr": 0.1}}}})
    first = analysis.load(tmp_path).table("runs").iloc[0]
    assert first[["steps", "config_steps", "train.lr"]].tolist() == [1000, 7, 0.1]


@pytest.mark.parametrize(
    ("ask", "words"),
    [
        (lambda results: results.figure("score"), "no figure 'score'.*'scores'"),
        (lambda results: results.table("score"), "no table 'score'.*'scores'"),
        (lambda results: results.figure(archs=["lsmt"]), "archs: there is no 'lsmt'.*'lstm'"),
        (lambda results: results.table("aggregate", envs="recall"), "envs: this table has no column"),
        (lambda results: results.figure("improvement", archs="gru"), "Pick more"),
        (lambda results: results.figure(ax=Figure()), "ax: give Matplotlib axes"),
    ],
)
def test_a_wrong_request_names_the_fix(results, ask, words):
    with pytest.raises(ValueError, match=words):
        ask(results)


def test_a_sweeps_result_shows_its_answer_inline(made_up, tmp_path):
    result = SweepResult(tmp_path)
    assert result._repr_html_() is None  # as after a dry run
    made_up.write_scores(tmp_path, {("none", "e"): LOW, ("<b>", "e"): HIGH})
    page = result._repr_html_()
    assert re.search("<td[^>]*>&lt;b&gt;<.td><td[^>]*>median 0.950", page) and "<b>" not in page
    assert page.count('<img src="data:image/png') == 3 and "<table>" in page and "href" not in page
    assert result.table("recommendation").arch.tolist() == ["<b>"]
    assert not hasattr(result, "tabel")
