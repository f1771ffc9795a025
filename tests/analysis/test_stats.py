from itertools import combinations, product

import numpy as np
import pytest
from scipy import stats

from analysis.stats import aggregates, verdicts
from analysis.stats.intervals import binomial_interval, mean_interval, on_common_grid, splits


@pytest.mark.parametrize(("seeds", "tasks"), [(5, 3), (4, 4), (7, 5), (3, 3)])
def test_aggregates_match_scipy_where_they_all_differ(seeds, tasks):
    matrix = np.random.default_rng(seeds).lognormal(-0.5, 1, (seeds, tasks))
    expected = {
        "iqm": stats.trim_mean(matrix, 0.25, axis=None),
        "mean": matrix.mean(),
        "median": np.median(matrix.mean(axis=0)),
        "optimality_gap": 1 - np.minimum(matrix, 1).mean(),
    }
    assert np.diff(sorted(expected[name] for name in ("iqm", "mean", "median"))).min() > 1e-3
    assert {name: float(metric(list(matrix.T))) for name, metric in aggregates.METRICS.items()} == pytest.approx(
        expected
    )


def test_a_task_that_lost_seeds_keeps_its_weight():
    tasks = [np.array([0.0, 0.2]), np.array([0.5, 0.6, 0.7, 0.8, 0.9, 1.0])]
    assert aggregates.iqm(tasks) == pytest.approx(stats.trim_mean([0, 0, 0, 0.2, 0.2, 0.2, *tasks[1]], 0.25))
    assert aggregates.profile(tasks, np.array([0.1, 0.7])) == pytest.approx([0.75, 0.25])


def test_probability_of_improvement_is_the_mann_whitney_share():
    rng = np.random.default_rng(0)
    a, b = rng.integers(0, 5, (3, 6)).astype(float), rng.integers(0, 4, (3, 4)).astype(float)
    expected = np.mean([stats.mannwhitneyu(x, y).statistic / 24 for x, y in zip(a, b, strict=True)])
    assert aggregates.probability_of_improvement(list(a), list(b)) == pytest.approx(expected)
    low, high = aggregates.improvement_interval(list(a), list(b))
    assert low < expected < high
    assert aggregates.improvement_interval(list(b), list(a)) == pytest.approx((1 - high, 1 - low))


def test_winning_every_seed_is_not_certainty():
    low, high = aggregates.improvement_interval([np.ones(5)], [np.zeros(5)])
    assert 0.5 < low < 0.8
    assert high == 1


def test_intervals_match_scipy():
    scores = np.array([0.1, 0.5, 0.4, 0.9, 0.7])
    assert mean_interval(scores) == pytest.approx(tuple(stats.ttest_1samp(scores, 0).confidence_interval()))
    for solved in range(6):
        assert binomial_interval(solved, 5) == pytest.approx(tuple(stats.binomtest(solved, 5).proportion_ci()))


def test_bootstrap_resamples_within_tasks_and_nears_students_interval():
    task = np.random.default_rng(0).normal(0, 1, 40)
    assert aggregates.bootstrap_interval(aggregates.mean, [task]) == pytest.approx(mean_interval(task), abs=0.02)
    low, high = aggregates.bootstrap_interval(aggregates.mean, [task * 0.01, task * 0.01 + 100])
    assert high - low < 0.01


def test_one_seed_or_identical_seeds_claim_nothing_exact():
    assert np.isnan(mean_interval(np.array([1.0]), (0, 1))).all()
    assert np.isnan(verdicts.welch_p(np.array([1.0]), np.array([0.0, 0.1])))
    assert np.isnan(verdicts.permutation_p([np.array([1.0])] * 9, [np.zeros(5)] * 9))
    assert mean_interval(np.ones(5), (0, 1)) == pytest.approx((0.025**0.2, 1))
    assert np.isnan(mean_interval(np.ones(5))).all()
    assert np.isnan(aggregates.bootstrap_interval(aggregates.iqm, [np.ones(5), np.zeros(5)])).all()
    assert verdicts.welch_p(np.ones(2), np.zeros(2)) == 2 / 2**4
    assert verdicts.welch_p(np.ones(5) + np.arange(5) * 1e-8, np.zeros(5)) == 2 / 2**10
    assert verdicts.welch_p(np.ones(5), np.ones(5)) == 1


def test_welch_matches_scipy():
    a, b = np.array([0.1, 0.5, 0.4, 0.9, 0.7]), np.array([0.2, 0.25, 0.1])
    assert verdicts.welch_p(a, b) == pytest.approx(stats.ttest_ind(a, b, equal_var=False).pvalue)


def test_permutation_test_matches_full_enumeration():
    a = np.array([[0.9, 0.4, 0.7], [0.2, 0.6, 0.35], [0.8, 0.95, 0.5]])
    b = np.array([[0.3, 0.65, 0.5], [0.4, 0.1, 0.25], [0.85, 0.45, 0.6]])
    pools = np.hstack([a, b])
    gaps = [[(2 * pool[list(some)].sum() - pool.sum()) / 3 for some in combinations(range(6), 3)] for pool in pools]
    shuffled = np.array([sum(choice) for choice in product(*gaps)])
    exact = np.mean(np.abs(shuffled) >= abs((a - b).mean(axis=1).sum()) - 1e-9)
    assert 0.02 < exact < 0.98
    assert verdicts.permutation_p(list(a), list(b)) == pytest.approx(exact, abs=0.012)


def test_holm_by_hand():
    adjusted = verdicts.holm(np.array([0.04, np.nan, 0.01, 0.03, 0.6]))
    assert adjusted == pytest.approx([0.09, np.nan, 0.04, 0.09, 0.6], nan_ok=True)


def test_a_verdict_needs_significance_and_a_gap():
    cases = [(0.01, 0.2), (0.01, -0.2), (0.06, 0.2), (1e-9, 0.009), (np.nan, 1)]
    assert [verdicts.verdict(*case) for case in cases] == ["better", "worse", "unclear", "unclear", "unclear"]


@pytest.mark.parametrize("seeds", [5, 10])
def test_intervals_cover_a_normal_mean(seeds):
    intervals = np.array([mean_interval(scores) for scores in np.random.default_rng(0).normal(0, 1, (3000, seeds))])
    assert 0.93 <= np.mean((intervals[:, 0] < 0) & (intervals[:, 1] > 0)) <= 0.97


def test_split_scores_are_noticed():
    assert splits(np.array([1, 0.99, 0.98, 1, 0.25]))
    assert not splits(np.array([0.1, 0.3, 0.5, 0.7, 0.9]))
    assert not splits(np.array([0.99, 0.99, 0.99, 0.9]))


def test_the_common_grid_never_extrapolates():
    grid, values = on_common_grid([(np.array([0, 10, 20]), np.array([0, 1, 2])), (np.array([5, 15]), np.array([4, 6]))])
    assert grid.tolist() == [5, 10, 15]
    assert values.tolist() == [[0.5, 1, 1.5], [4, 5, 6]]
