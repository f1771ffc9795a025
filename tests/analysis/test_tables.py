import numpy as np
import pandas as pd
import pytest

import analysis
from analysis import tables
from analysis.store import writing
from analysis.tables import horizons, speed, trials
from analysis.tables.comparisons import compared_pairs

HIGH, LOW = [0.92, 0.95, 0.91, 0.97, 0.88], [0.2, 0.25, 0.22, 0.3, 0.21]


@pytest.fixture
def loaded(made_up, tmp_path):
    return lambda scores, **options: analysis.load(made_up.write_scores(tmp_path / "store", scores, **options))


def test_diverged_seeds_count_at_the_bottom_and_crashed_ones_are_missing(loaded):
    results = loaded(
        {("a", "e"): [0.95, 0.5, "diverged", "failed", "running"], ("b", "e"): ["failed"]}, score_range=(-1, 1)
    )
    a, b = tables.scores(results).itertuples()
    assert (a.n, a.failed, a.diverged, a.missing, a.solved) == (3, 2, 1, 2, 1)
    assert (a.mean, a.median) == pytest.approx((0.15, 0.5))
    assert -1 < a.low < a.mean < a.high < 1
    assert (b.n, b.failed, b.missing) == (0, 1, 1)
    assert np.isnan(b.mean)


def test_search_runs_and_superseded_runs_enter_no_comparison(made_up, tmp_path):
    made_up.write_scores(tmp_path, {("a", "e"): [0.1, 0.3, 0.9, 1.0], ("dropped", "e"): [1.0]})
    with writing(tmp_path) as store:
        store.db.execute("UPDATE runs SET phase = 'search' WHERE score = 0.9")
        store.db.execute("UPDATE runs SET superseded = 1 WHERE score = 1.0")
        store.db.execute("DELETE FROM cells WHERE arch = 'dropped'")
    (row,) = tables.scores(analysis.load(tmp_path)).itertuples()
    assert (row.n, row.mean) == (2, pytest.approx(0.2))


def test_aggregates_cover_only_shared_environments(loaded):
    results = loaded({("a", "x"): [2, 4], ("b", "x"): [6, 8], ("a", "y"): [10, 10]}, score_range=(0, 10))
    assert tables.aggregate(results).query("metric == 'mean'").value.tolist() == pytest.approx([0, (7 - 3) / (10 - 3)])


def test_verdicts(loaded):
    tiny_gap = [score + 0.005 for score in (0.5, 0.5001, 0.5002, 0.5, 0.5001)]
    results = loaded(
        {("a", "x"): LOW, ("b", "x"): HIGH, ("a", "y"): np.subtract(tiny_gap, 0.005), ("b", "y"): tiny_gap}
        | {("a", "z"): HIGH, ("b", "z"): [0.0]}
    )
    pairs = tables.pairs(results).set_index("env")
    assert pairs.verdict.to_dict() == {"x": "better", "y": "unclear", "z": "unclear", "all": "unclear"}
    assert (pairs.arch_a.x, pairs.p_improve.x) == ("b", 1)
    assert pairs.p_holm.y < 0.01
    assert pairs.p_improve["all"] == pytest.approx(2 / 3)


def test_clearly_separated_architectures_get_every_verdict(loaded):
    levels = {"none": np.zeros(5), "lstm": np.add(LOW, 0.2), "gtrxl": np.ones(5)}
    results = loaded({(arch, env): scores for arch, scores in levels.items() for env in "wxyz"})
    assert tables.pairs(results).verdict.tolist() == ["better"] * 15


def test_compare_chooses_the_pairs_and_siblings_are_left_out_by_default(made_up, tmp_path):
    scores = {(arch, "e"): LOW for arch in ("lstm", "g[h=1]", "g[h=2]")}
    default = analysis.load(made_up.write_scores(tmp_path / "a", scores))
    assert compared_pairs(default) == [("g[h=1]", "lstm"), ("g[h=2]", "lstm")]
    chosen = analysis.load(made_up.write_scores(tmp_path / "b", scores, meta={"compare": [["g[h=1]", "g[h=2]"]]}))
    assert compared_pairs(chosen) == [("g[h=1]", "g[h=2]")]


def test_gridded_keys_become_columns_and_overwrite_none(loaded):
    grid = {"arch_grid": {"size": 32, "params": 5, "hiddens": [8, 8]}, "env_grid": {"delay": 3, "size": 9}}
    results = loaded({("a", "e"): LOW, ("b", "e"): LOW}, info={("a", "e"): grid})
    for table in (results.runs, tables.scores(results)):
        row = table.iloc[0]
        assert (row["size"], row.env_size, row.delay, row.grid_params, row.params) == (32, 9, 3, 5, 1000)
        assert row.hiddens == "[8, 8]"
        assert pd.isna(table.iloc[-1]["size"])


def test_stores_with_other_budgets_are_kept_apart(made_up, tmp_path):
    short = made_up.write_scores(tmp_path / "short", {("a", "e"): LOW, ("b", "e"): LOW})
    long = made_up.write_scores(tmp_path / "long", {("a", "e"): HIGH}, steps=5000)
    results = analysis.load(short, long)
    means = tables.scores(results).set_index("arch")["mean"].to_dict()
    assert means == pytest.approx({"a (short)": np.mean(LOW), "b": np.mean(LOW), "a (long)": np.mean(HIGH)})
    assert "Kept apart" in results.notes[0]
    assert set(results.curves.run_id) == set(results.runs.run_id)


def test_an_environment_with_other_arguments_is_kept_apart(made_up, tmp_path):
    folders = [
        made_up.write_scores(
            tmp_path / arch, {(arch, "e"): LOW}, run={(arch, "e"): {"config": {"env": {"args": args}}}}
        )
        for arch, args in (("a", {"delay": 1}), ("b", {"delay": 9}))
    ]
    assert analysis.load(*folders).envs == ["e (a)", "e (b)"]


def test_equal_settings_are_pooled_aloud_and_no_seed_counts_twice(made_up, tmp_path):
    first = made_up.write_scores(tmp_path / "x" / "run", {("a", "e"): [0.1, 0.2, "failed"]})
    second = made_up.write_scores(tmp_path / "y" / "run", {("a", "e"): [0.2, 0.3, 0.4]}, first_seed=1)
    results = analysis.load(first, second, first)
    assert results.samples["a", "e"].tolist() == [0.1, 0.2, 0.3, 0.4]
    assert len(results.curves) == 8
    assert "pooled" in results.notes[0]
    assert list(results.meta) == ["x/run", "y/run"]


def test_longest_delay(loaded):
    means = {2: HIGH, 4: LOW, 8: HIGH, 16: LOW}
    info = {("a", f"t[delay={d}]"): {"env_grid": {"delay": d}, "delay_key": "delay"} for d in means}
    (row,) = horizons.longest_delays(loaded(dict(zip(info, means.values(), strict=True)), info=info)).itertuples()
    assert (row.env, row.longest_solved, row.longest_tried, row.shorter_unsolved) == ("t", 8, 16, "4")


def test_the_pareto_front():
    front = tables.pareto_front(np.array([1, 2, 2, 3, 4]), np.array([0.1, 0.5, 0.4, 0.5, 0.9]))
    assert front.tolist() == [True, True, False, False, True]


def test_searches(made_up, tmp_path):
    made_up.write_sweep(tmp_path, {"lstm": {}}, {"e": {}}, trials=40, points=4)
    with writing(tmp_path) as store:
        store.db.execute(
            "UPDATE runs SET status = 'pruned' WHERE phase = 'search' AND score = (SELECT MIN(score) FROM runs)"
        )
    results = analysis.load(tmp_path)
    tried = trials.trials(results)
    assert tried.value.isna().sum() == 1
    assert trials.winners(results, tried).search_score.item() == tried.value.max()
    shares = trials.importance(results, tried).set_index("key").importance
    assert shares.lr > 0.6  # the only key that the made-up scores depend on
    assert shares.drop("lr").max() < 0.25
    assert trials.importance(results, tried.head(8)).empty


@pytest.mark.parametrize(
    ("value", "distribution", "edge"),
    [
        (128, {"choice": [64, 128, 32]}, "highest"),
        (64, {"choice": [64, 128, 32]}, None),
        (64, {"choice": [32, 64]}, None),
        (1.1e-4, {"loguniform": [1e-4, 1e-2]}, "lowest"),
        (3e-4, {"loguniform": [1e-4, 1e-2]}, None),
        ([8], {"choice": [[8], [16], [32]]}, None),
    ],
)
def test_edges(value, distribution, edge):
    assert trials.edge_of(value, distribution) == edge


def test_peers_and_the_gpu_crossover(made_up, tmp_path):
    cpu = {(arch, envs): 1000 for arch in ("a", "b") for envs in (1, 2, 4, 8)}
    gpu = dict(zip(cpu, [2000, 500, 1500, 4000, 100, 200, 300, None], strict=True))
    made_up.write_throughput(tmp_path / "cpu", "cpu", "C", cpu, {("sb3", "a", 2): 250, ("sb3", "a", 64): 1})
    made_up.write_throughput(tmp_path / "gpu", "gpu:0", "G", gpu)
    measured = speed.points(analysis.load(tmp_path / "cpu", tmp_path / "gpu"))
    assert speed.against_peers(measured)[["setup", "grid", "ratio"]].to_numpy().tolist() == [["C", "num_envs=2", 4]]
    a, b = speed.crossovers(measured).itertuples()
    assert (a.gpu_ahead_from, a.speedup_at_largest) == (4 * 64, 4)
    assert pd.isna(b.gpu_ahead_from)
    assert b.largest_batch == 4 * 64


def test_a_point_measured_again_with_other_settings_borrows_no_peer_or_line(made_up, tmp_path):
    made_up.write_throughput(tmp_path, "cpu", "C", {("a", 1): 100, ("a", 2): 200}, {("sb3", "a", 1): 50})
    with writing(tmp_path) as store:
        store.db.execute("UPDATE throughput SET config = ?", ['{"core_options": {"size": 64}}'])
        first = dict(store.db.execute("SELECT * FROM throughput").fetchone())
        again = {"point": "again", "launch": store.add_launch("", {}, {}), "config": {"core_options": {"size": 8}}}
        store.put("throughput", [first | again | {"steps_per_second": 900}])
    measured = speed.points(analysis.load(tmp_path))
    assert speed.against_peers(measured).ratio.tolist() == [2]
    ((title, lines),) = speed.scaling_lines(measured, "num_envs").items()
    assert (title, [point.steps_per_second for point in lines["a", "C"]]) == ("recall, size=64", [100, 200])


def test_a_grid_of_sizes_says_which_is_enough(made_up, tmp_path):
    means = {16: 0.61, 32: 0.97, 64: 0.99}
    cells = {size: (f"lstm[size={size}]", "maze") for size in means}
    scores = {cells[size]: [mean - 0.01, mean, mean + 0.01] for size, mean in means.items()}
    chance = {"mean": 0, "deviation": 0.1, "episodes": 100}
    info = {cell: {"arch_grid": {"size": size}, "random": chance} for size, cell in cells.items()}
    run = {
        cell: {"config": {"core_options": {"size": size}}, "params": size**2, "machine": {"flops_per_step": 9 * size}}
        for size, cell in cells.items()
    }
    results = analysis.load(made_up.write_scores(tmp_path, scores, info=info, run=run))
    assert results.table("sizes").round(6).to_numpy()[:, :10].tolist() == [
        ["maze", "lstm", "size", size, size**2, 9 * size, 3, mean, size > 16, True] for size, mean in means.items()
    ]
    (front,) = [line for line in results.figure("sizes_flops").axes[0].lines if len(line.get_xdata()) > 1]
    assert list(front.get_xdata()[:3]) == [144, 288, 576]
