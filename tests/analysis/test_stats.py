from itertools import combinations, product

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests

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
    assert aggregates.profile(tasks, thresholds=np.array([0.1, 0.7])) == pytest.approx([0.75, 0.25])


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


def test_gaffkes_interval_is_a_quantile_of_a_dirichlet_mean():
    scores = np.array([1, 0.97, 0.93, 0.99, 0.6, 0.6, -0.2])
    weights = np.random.default_rng(0).dirichlet(np.ones(8), 200_000)
    drawn = np.quantile(weights @ np.append(scores, -1), 0.025), np.quantile(weights @ np.append(scores, 1), 0.975)
    assert mean_interval(scores, (-1, 1)) == pytest.approx(drawn, abs=0.004)
    assert aggregates.interval(aggregates.mean, [scores], [(-1, 1)]) == pytest.approx(drawn, abs=0.015)


@pytest.mark.parametrize("n", [2, 8, 60])
def test_gaffkes_interval_is_clopper_and_pearsons_for_two_outcomes(n):
    for solved in {0, 1, n // 2, n}:
        expected = 200 * np.array(stats.binomtest(solved, n).proportion_ci())
        assert mean_interval(200.0 * (np.arange(n) < solved), (0, 200)) == pytest.approx(expected)


def test_better_scores_move_the_interval_up_and_it_stays_in_the_range():
    perfect, nearly = (mean_interval(np.array(scores), (0, 1)) for scores in ([1.0, 1.0], [0.92, 1.0]))
    assert nearly[0] < perfect[0] and nearly[1] < perfect[1] == 1 and np.ptp(perfect) < np.ptp(nearly)
    assert mean_interval(np.array([0.2, 1.0, 1.4]), (0, 1))[1] == 1  # a lucky run passed the best attainable mean
    assert mean_interval(np.array([1.1, 1.2]), (0, 1))[1] == pytest.approx(1.15)


def test_an_aggregates_interval_keeps_tasks_apart():
    task = np.random.default_rng(0).random(40)
    low, high = aggregates.interval(aggregates.mean, [task, task + 100], [(0, 1), (100, 101)])
    assert low < task.mean() + 50 < high and high - low < np.ptp(mean_interval(task, (0, 1)))


def test_one_seed_or_identical_seeds_claim_nothing_exact():
    assert np.isnan(mean_interval(np.array([1.0]), (0, 1))).all()
    assert np.isnan(verdicts.p_value([np.array([1.0])], [np.array([0.0, 0.1])]))
    assert np.isnan(verdicts.p_value([np.array([1.0])] * 9, [np.zeros(5)] * 9))
    assert np.isnan(aggregates.interval(aggregates.iqm, [np.ones(1), np.zeros(5)], [(0, 1)] * 2)).all()
    reach = 0.5 * (1 - 0.025**0.2)
    assert mean_interval(np.full(5, 0.5), (0, 1)) == pytest.approx((0.5 - reach, 0.5 + reach))
    assert np.isnan(mean_interval(np.ones(5))).all()
    assert verdicts.p_value([np.ones(5)], [np.ones(5) + 1e-8]) == 1


@pytest.mark.parametrize("n", [2, 3, 5, 8])
def test_the_widest_gap_is_as_likely_as_barnards_test_says(n):
    noise = np.arange(n) * 1e-4
    expected = stats.barnard_exact([[n, 0], [0, n]]).pvalue
    assert verdicts.p_value([1 - noise], [noise]) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("a", "b", "larger"),
    [
        ([0.1, 0.5, 0.4, 0.9, 0.7], [0.2, 0.25, 0.1], "permutation"),
        ([0.9, 0.4, 0.7], [0.3, 0.31, 0.32, 0.33, 0.34, 0.35, 0.36, 0.37], "welch"),
        ([1, 0.99, 0.98, 0.97, 0.96, 0.01], [0.02, 0.03, 0, 0.04, 0.05, 0.06], "permutation"),
    ],
)
def test_the_p_value_is_the_larger_of_scipys_two(a, b, larger):
    gaps = stats.permutation_test((a, b), lambda x, y: abs(np.mean(x) - np.mean(y)), alternative="greater")
    both = {"welch": stats.ttest_ind(a, b, equal_var=False).pvalue, "permutation": gaps.pvalue}
    assert verdicts.p_value([np.array(a)], [np.array(b)]) == pytest.approx(both[larger])
    assert both[larger] == max(both.values())


def test_many_units_can_reach_a_small_p_value():
    a = np.random.default_rng(0).normal(0, 1, 16)
    assert a.min() + 3 < a.max() and verdicts.p_value([a + 3], [a]) < 1e-5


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


def test_holm_agrees_with_statsmodels():
    p_values = np.random.default_rng(0).random(40).round(2) ** 3  # with ties
    assert verdicts.holm(p_values) == pytest.approx(multipletests(p_values, method="holm")[1])


def test_a_verdict_needs_significance_and_a_gap():
    cases = [(0.01, 0.2), (0.01, -0.2), (0.045, 0.2), (1e-9, 0.009), (np.nan, 1)]
    assert [verdicts.verdict(*case, 0.04) for case in cases] == ["better", "worse", "unclear", "unclear", "unclear"]


def test_all_looks_together_spend_five_percent():
    assert sum(map(verdicts.level, range(60))) == pytest.approx(0.05)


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
