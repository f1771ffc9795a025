"""The committed stores must keep opening, and keep giving the tables committed beside them."""

import re
import shutil
from pathlib import Path

import pandas as pd
import pytest

import analysis
from analysis import store, tables

REFERENCE = Path(__file__).parents[2] / "results" / "reference"
FINDINGS = (REFERENCE.parents[1] / "docs" / "findings.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("path", sorted(REFERENCE.glob("*/scores.csv")), ids=lambda path: path.parent.name)
def test_a_study_gives_its_committed_scores(path):
    found, expected = tables.scores(analysis.load(path.parent)), pd.read_csv(path)
    for column in ("n", "mean", "low", "high"):
        assert found[column].tolist() == pytest.approx(expected[column].tolist(), rel=1e-5, abs=1e-6)


@pytest.mark.parametrize(
    ("folder", "rows"),
    [("throughput", 10), ("throughput_images", 2), ("throughput_scaling", 9), ("throughput_cores", 18)],
)
def test_the_throughput_page_quotes_the_committed_rows(folder, rows):
    page = (REFERENCE.parents[1] / "docs" / "throughput.md").read_text(encoding="utf-8")
    rates = analysis.load(REFERENCE / folder).throughput.steps_per_second
    assert len(rates) == rows and all(f"| {rate:,.0f} |" in page for rate in rates)


def test_the_findings_quote_the_committed_leaderboard():
    ranking = pd.read_csv(REFERENCE / "leaderboard/ranking.csv")
    profile = pd.read_csv(REFERENCE / "leaderboard/memory_profile.csv").groupby("arch").score.agg(list)
    assert len(ranking) == 17
    for row in ranking.itertuples():
        ranks = " to ".join(dict.fromkeys(map(str, (row.best_rank, row.worst_rank))))
        kinds = " | ".join(f"{score:.2f}" for score in profile[row.arch])
        assert f"| `{row.arch}` | {row.score:.2f} | {ranks} | {row.groups} | {kinds} | {row.seconds:.1f} |" in FINDINGS


@pytest.mark.parametrize("study", ["gtrxl_vs_lstm", "memory_horizon", "popgym_medium", "gating", "conv_filters"])
def test_the_findings_quote_each_cores_committed_mean(study):
    (section,) = [section for section in FINDINGS.split("\n## ") if f"--space {study}" in section]
    quoted = re.findall(r"\| (-?\d+\.?(\d*))", section)
    for mean in pd.read_csv(REFERENCE / study / "scores.csv").query("arch != 'mlp'")["mean"]:
        assert any(f"{mean:.{len(places)}f}" == number for number, places in quoted if places or mean > 10)


def test_the_committed_results_stay_under_15_mb():
    assert 0 < sum(path.stat().st_size for path in REFERENCE.glob("*/*") if path.is_file()) < 15e6


def test_a_throughput_store_of_the_first_release_opens():
    rows = analysis.load(REFERENCE.parents[1] / "tests/released/throughput").throughput
    assert rows.steps_per_second.round().tolist() == [14_187, 1_005]


def test_a_compact_copy_thins_curves_from_their_first_point(tmp_path):
    source = REFERENCE / "pleines_poc"
    with store.reading(source) as original:
        original.copy_compactly(tmp_path / store.STORE_NAME, every=3)
    whole, thin = (analysis.load(folder).curves.groupby("run_id").steps.agg(list) for folder in (source, tmp_path))
    assert len(whole) and thin.to_dict() == {run: steps[::3] for run, steps in whole.items()}


def test_a_compact_copy_names_no_local_folder(tmp_path):
    shutil.copytree(REFERENCE / "pleines_poc", tmp_path / "mine")
    with store.writing(tmp_path / "mine") as mine:
        mine.set_meta(space_folder="../secret")
        mine.db.execute("UPDATE launches SET command = ?", ["memsweep run --out '/my secret' --cpus 1"])
    with store.reading(tmp_path / "mine") as mine:
        mine.copy_compactly(tmp_path / store.STORE_NAME)
    assert set(analysis.load(tmp_path).launches.command) == {"memsweep run --cpus 1"}
    assert b"secret" not in (tmp_path / store.STORE_NAME).read_bytes()
