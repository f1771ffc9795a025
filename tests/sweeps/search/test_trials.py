import pytest

from sweeps.search import seeds
from sweeps.search.trials import RunResult, Trial, area_under_curve, best_trial, marks_at, pruning_bars, pruning_checks


def done(value, auc=0.0, marks=()):
    return RunResult("done", value, auc, marks)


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


def test_pruning_checks_start_after_the_grace_and_are_bounded():
    assert list(pruning_checks(30, 25, 100)) == [30, 55, 80]
    assert list(pruning_checks(0, 40, 100)) == [40, 80]
    assert len(pruning_checks(1, 1, 10**9)) <= 200


def test_a_bar_is_the_median_of_complete_trials_worst_seeds():
    assert marks_at([15, 20, 99], [(10, 1.0), (20, 2.0), (30, 3.0)]) == (2.0, 2.0, None)
    trials = [
        Trial(0, {}, (done(1, marks=(1.0, None)), done(1, marks=(9.0, None)))),
        Trial(1, {}, (done(1, marks=(2.0, None)),)),
        Trial(2, {}, (done(1, marks=(7.0, None)),)),
        Trial(3, {}, (RunResult("pruned", None, None, (-50.0, 0.0)),)),
    ]
    assert pruning_bars([100, 200], trials) == ((100, 2.0),)


def test_seeds_are_distinct_stable_and_valid():
    drawn = []
    for space_seed in (0, 1, 2**63 - 1):
        drawn += seeds.for_test(space_seed, 200)
        drawn += [seed for trial in range(50) for seed in seeds.for_trial(space_seed, trial, 4)]
    assert len(set(drawn)) == len(drawn)
    assert min(drawn) >= 0 and max(drawn) < 2**31
    # Stored sweeps can be extended only as long as these stay.
    assert seeds.for_test(0, 2) == [905228638, 495095757] == seeds.for_test(0, 9)[:2]
