"""The committed stores must keep opening, and keep giving the tables committed beside them."""

import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import analysis
from analysis import store, tables
from analysis.findings import Findings, horizons
from analysis.reporting import SECTIONS

REFERENCE = Path(__file__).parents[2] / "results" / "reference"
THROUGHPUT = (REFERENCE.parents[1] / "docs" / "throughput.md").read_text(encoding="utf-8")
FINDINGS = (REFERENCE.parents[1] / "docs" / "findings.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("path", sorted(REFERENCE.glob("*/scores.csv")), ids=lambda path: path.parent.name)
def test_a_study_gives_its_committed_scores(path):
    found, expected = tables.scores(analysis.load(path.parent)), pd.read_csv(path)
    for column in ("n", "mean", "low", "high"):
        assert found[column].tolist() == pytest.approx(expected[column].tolist(), rel=1e-5, abs=1e-6)


def measured(*folders):
    return pd.concat(analysis.load(REFERENCE / folder).throughput for folder in folders)


def test_the_throughput_page_quotes_each_speed_once():
    rates = measured("throughput", "throughput_images").steps_per_second
    assert len(rates) == 16 and all(THROUGHPUT.count(f"| {rate:,.0f} |") == 1 for rate in rates)


def test_the_throughput_page_quotes_other_sizes_as_ratios():
    points = measured("throughput_scaling").set_index(["arch", "env"])
    points = points[["steps_per_second", "flops_per_step", "peak_bytes"]]
    others = points.drop([("lstm", "repeat_previous"), ("gtrxl", "repeat_previous")])
    assert len(others) == 7
    for (arch, _), point in others.iterrows():
        ratios = point / points.loc[arch.split("_")[0], "repeat_previous"]
        assert " | ".join(f"{ratio:.2f}x" for ratio in ratios) in THROUGHPUT


@pytest.mark.parametrize("core", ["s5", "lmu", "slstm", "mlstm", "mamba2", "gated_deltanet"])
def test_the_throughput_page_quotes_the_other_cores(core):
    rates = measured("throughput_cores").set_index("arch").steps_per_second
    usual, wide, long = (rates[f"{shape}[core={core}]"] for shape in ("reference", "320_envs", "320_steps"))
    assert f"| `{core}` | {usual:,.0f} | {wide / usual:.2f}x | {long / usual:.2f}x |" in THROUGHPUT


def test_the_throughput_page_quotes_the_gpus_rows():
    rates = pd.read_csv(REFERENCE / "gpu" / "h100_programs.csv", index_col=[0, 1, 2]).steps_per_second
    rows = re.findall(r"^\| (\w+) \| (\d+) \| (\w+) \| ([\d,]+) \|$", THROUGHPUT, re.M)
    assert rows and all(f"{rates[arch.lower(), int(pack), how]:,}" == rate for arch, pack, how, rate in rows)


def quoted_table(study):
    """The header and the rows of the table in the study's section."""
    (section,) = [each for each in FINDINGS.split("\n## ") if re.search(rf"--space (\S+/)?{study}\b", each)]
    header, _, *rows = (
        [cell.strip() for cell in line.split("|")[1:-1]] for line in re.findall(r"^\|.*", section, re.M)
    )
    return header, rows


def committed(study, table="scores", by=("arch", "env")):
    return pd.read_csv(REFERENCE / study / f"{table}.csv").set_index(list(by))


def assert_quotes(rows, expected):
    """Cell by cell. A number is right if it is the expected one, rounded to the decimals that it shows."""
    for row, values in zip(rows, expected, strict=True):
        for cell, value in zip(row, values, strict=True):
            if isinstance(value, str):
                assert cell == value, row
                continue
            for (number, decimals), each in zip(re.findall(r"(-?\d+\.?(\d*))", cell), np.ravel(value), strict=True):
                assert number == f"{each:.{len(decimals)}f}", row


def outcome(cell):
    return cell["median"], cell.solved, (cell["mean"], cell.low, cell.high)


def test_the_findings_quote_the_leaderboard():
    findings = Findings(analysis.load(REFERENCE / "leaderboard"))
    shown = horizons.by_architecture(findings.results, findings.horizons).to_numpy().tolist()
    assert len(shown) == 17 and quoted_table("leaderboard")[1] == [[f"`{arch}`", *rest] for arch, *rest in shown]
    found = findings.horizons.set_index(["arch", "env"]).longest_solved.fillna(0)
    assert found.to_dict() == committed("leaderboard", "longest_delay").longest_solved.fillna(0).to_dict()
    assert "by s5. More steps may help lstm, gru, slstm and" in list(horizons.advice(findings))[-1]


def test_the_report_draws_each_horizon_at_its_value_and_cost():
    table, plot = SECTIONS["Horizons"](Findings(analysis.load(REFERENCE / "leaderboard")))
    assert (table.name, plot.name) == ("longest_delay", "horizon_cost")
    cores = committed("leaderboard", "longest_delay", ["env", "arch"]).drop("none", level="arch")
    panels = {ax.get_title(): ax for ax in plot.draw().axes if ax.axison}
    assert panels.keys() == set(cores.index.unique("env"))
    for task, ax in panels.items():
        ticks = [tick.get_text() for tick in ax.get_yticklabels()]
        points = np.concatenate([line.get_xydata() for line in ax.lines if line.get_linestyle() == "None"])
        expected = cores.loc[task]
        assert points[:, 0] == pytest.approx(expected.flops_per_step.to_numpy())
        horizons_drawn = [ticks[round(height)] for height in points[:, 1]]
        assert horizons_drawn == ["none" if np.isnan(top) else f"{top:g}" for top in expected.longest_solved]


def test_the_findings_count_the_horizons_that_a_second_seed_moves():
    first, second = (committed("leaderboard", name).longest_solved for name in ("longest_delay", "longest_delay_2071"))
    doublings = np.log2(second.fillna(2) / first[second.index].fillna(2)).abs()  # none solved is one below 4
    same, once = (doublings == 0).sum(), (doublings == 1).sum()
    assert f"of their {len(second)} horizons, {same} stayed, {once} moved by one doubling" in FINDINGS


def test_the_findings_quote_gtrxl_against_the_lstm():
    tasks = {
        "repeat_previous": "Card 7 steps back, 100k steps",
        "repeat_first": "First card of 51, 150k steps",
        "stateless_cartpole": "Stateless CartPole, 50k steps",
    }
    scores, advice = committed("gtrxl_vs_lstm"), committed("gtrxl_vs_lstm", "recommendation", ["env"]).arch
    expected = []
    for (arch, env), info in analysis.load(REFERENCE / "gtrxl_vs_lstm", curves=False).cells.items():
        if shape := [info.shape[key] for key in ("size", "memory_length") if key in info.shape]:
            cell, task = scores.loc[arch, env], tasks[env] * (arch == "lstm")
            expected.append((task, shape, *outcome(cell), cell.seconds, "Yes" * (advice[env] == arch)))
    assert_quotes(quoted_table("gtrxl_vs_lstm")[1], expected)


def test_the_sources_own_programs_are_quoted():
    page = (REFERENCE.parents[1] / "docs" / "reproducing.md").read_text(encoding="utf-8")
    results = pd.read_csv(REFERENCE / "source_programs" / "runs.csv").groupby("result")
    assert len(results) == 3
    for name, runs in results:
        (row,) = re.findall(rf"^\| `{name}` \| (\d+) \| [\d.]+ \| (.*) \| (.*) \|$", page, re.M)
        last = runs[runs.steps == runs.steps.max()]
        assert_quotes([row], [(len(last), *((last[side].mean(), last[side].std()) for side in ("ours", "source")))])


def test_the_hard_popgym_scores_are_quoted():
    page = (REFERENCE.parents[1] / "docs" / "reproducing.md").read_text(encoding="utf-8")
    tries = pd.concat(committed("popgym_hard", f"checkpoints{seed}", ["env"]) for seed in ("", "_2062", "_2063"))
    cells = tries[~tries.index.duplicated(keep="last")]
    assert all(f"{score:.3f}" in page for score in tries.ours)
    assert len(cells) == 6
    for env, cell in cells.iterrows():
        (row,) = re.findall(rf"^\| `{env.split('-')[1]}` \| (.*) \|$", page, re.M)
        figures = (cell.steps / 1e6, cell.published, cell.ours, cell.test_score)
        assert_quotes([row.split(" | ")], [(f"`{cell.arch}`", *figures, "yes" if cell.within else "no")])


def test_the_committed_results_stay_under_8_mb():
    assert 0 < sum(path.stat().st_size for path in REFERENCE.glob("*/*") if path.is_file()) < 8e6


def test_a_throughput_store_of_the_first_release_opens():
    rows = analysis.load(REFERENCE.parents[1] / "tests/released/throughput").throughput
    assert rows.steps_per_second.round().tolist() == [14_187, 1_005]


def test_a_compact_copy_merges_points_and_keeps_every_episode(tmp_path):
    source = REFERENCE / "pleines_poc"
    with store.reading(source) as original:
        original.copy_compactly(tmp_path / store.STORE_NAME, every=3)
    whole, merged = (analysis.load(folder).curves.groupby("run_id") for folder in (source, tmp_path))
    assert len(whole) == len(merged) > 0
    for run_id, curve in whole:
        threes = [curve[start : start + 3] for start in range(0, len(curve), 3)]
        expected = [(x.steps.max(), x.episodes.sum(), np.average(x.return_mean, weights=x.episodes)) for x in threes]
        found = merged.get_group(run_id)[["steps", "episodes", "return_mean"]]
        np.testing.assert_allclose(found.to_numpy(float), expected)


def test_a_compact_copy_names_no_local_folder(tmp_path):
    shutil.copytree(REFERENCE / "pleines_poc", tmp_path / "mine")
    with store.writing(tmp_path / "mine") as mine:
        mine.set_meta(space_folder="../secret")
        mine.db.execute("UPDATE launches SET command = ?", ["memsweep run --out '/my secret' --cpus 1"])
    with store.reading(tmp_path / "mine") as mine:
        mine.copy_compactly(tmp_path / store.STORE_NAME)
    assert set(analysis.load(tmp_path).launches.command) == {"memsweep run --cpus 1"}
    assert b"secret" not in (tmp_path / store.STORE_NAME).read_bytes()
