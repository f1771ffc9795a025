import pytest

from analysis.cells import CellInfo
from analysis.rules import (
    RunResult,
    SearchResults,
    Trial,
    area_under_curve,
    best_trial,
    seeds_for_test,
    seeds_for_trial,
)


def done(value, auc=0.0):
    return RunResult("done", value, auc)


def winner(*runs_of_each_trial):
    best = best_trial(Trial(number, {}, tuple(runs)) for number, runs in enumerate(runs_of_each_trial))
    return best and best.number


@pytest.mark.parametrize("ending", ["failed", "diverged", "pruned"])
def test_an_incomplete_trial_never_wins(ending):
    broken = RunResult(ending, None, None)
    assert winner([done(0.9), broken, broken], [done(0.8)] * 3) == 1
    assert winner([done(0.9), broken]) is None
    assert Trial(0, {}, (done(0.9), broken)).status == ending


def test_a_trial_without_the_metric_never_wins():
    assert winner([done(None)], [done(-5.0)]) == 1


def test_the_mean_over_seeds_decides_then_auc_then_the_order():
    assert winner([done(1.0), done(0.0)], [done(0.6), done(0.6)]) == 1
    assert winner([done(1.0, auc=0.2)], [done(1.0, auc=0.7)], [done(0.99, auc=0.9)]) == 1
    assert winner([done(1.0, auc=None)], [done(1.0, auc=-9.0)]) == 1
    assert winner([done(1.0, auc=0.2)], [done(1.0, auc=0.2)]) == 0


def test_float32_error_does_not_break_a_tie():
    assert winner([done(1.0, auc=0.1)], [done(0.99999994, auc=0.5)]) == 1


def test_auc_weighs_each_return_by_the_steps_behind_it():
    assert area_under_curve([(10, 1.0), (20, None), (30, None), (40, 3.0), (50, None)]) == (10 * 1 + 30 * 3) / 40
    assert area_under_curve([(10, None)]) is None


def test_seeds_are_distinct_stable_and_valid():
    drawn = []
    for space_seed in (0, 1, 2**63 - 1):
        drawn += seeds_for_test(space_seed, 200)
        drawn += [seed for trial in range(50) for seed in seeds_for_trial(space_seed, trial, 4)]
    assert len(set(drawn)) == len(drawn)
    assert min(drawn) >= 0 and max(drawn) < 2**31
    # Stored sweeps can be extended only as long as these stay.
    assert seeds_for_test(0, 2) == [905228638, 495095757] == seeds_for_test(0, 9)[:2]


@pytest.mark.parametrize(("last", "winner", "runs_left"), [(done(0.1), 0, 3), (done(0.9), 1, 2)])
def test_test_runs_count_only_once_their_trial_has_won(last, winner, runs_left):
    cell = SearchResults(CellInfo(arch_family="a", env_family="e", trials=2, test_seeds=3), 0, 1, "score")
    cell.draws = {0: {}, 1: {}}
    cell.add("search", 0, 7, done(0.5))
    cell.add("test", 1, 8, done(0.5))
    assert (cell.best.number, cell.winner, cell.runs_left, cell.has_result) == (0, None, 4, False)
    cell.add("search", 1, 9, last)
    assert (cell.winner, cell.runs_left, cell.has_result) == (winner, runs_left, winner == 1)
