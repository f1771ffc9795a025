"""Train short, test long: scores and verdicts at the points of `test_args`."""

import numpy as np
import pytest
from scipy import stats

import analysis
from analysis.store import writing
from analysis.tables.beyond import arguments

HIGH, LOW = [0.92, 0.95, 0.91, 0.97, 0.98, 0.93], [0.2, 0.25, 0.22, 0.3, 0.21, 0.26]
MIXED = [0.99, 0.1, 0.96, 0.95, 0.3, 0.98]


@pytest.fixture
def evaluated(made_up, tmp_path):
    def load(by_label, args, tests=HIGH):
        run = {(arch, "e"): {"config": {"env": {"args": args}}} for arch in "ab"}
        made_up.write_scores(tmp_path, {("a", "e"): HIGH, ("b", "e"): tests}, run=run)
        with writing(tmp_path) as store:
            for label, scores in by_label.items():
                for arch, own in zip("ab", scores, strict=True):
                    row = {"kind": "test_args", "label": label}
                    runs = [{"run_id": f"{arch}/e/{seed}/1000", "score": score} for seed, score in enumerate(own)]
                    store.put("evaluations", [row | each for each in runs])
        return analysis.load(tmp_path)

    return load


def test_a_tie_in_training_gets_a_verdict_at_a_longer_length(evaluated):
    results = evaluated(
        {"length=100": (LOW, HIGH), "length=5": (HIGH, HIGH), "length=20": (HIGH, MIXED)}, {"length": 5}
    )
    assert set(results.table("pairs").verdict) == {"unclear"}
    pairs = results.table("test_pairs")
    assert pairs[["test_length", "arch_a", "verdict"]].to_numpy().tolist() == [
        [20, "b", "unclear"],
        [100, "b", "better"],
    ]
    assert pairs.difference.tolist() == pytest.approx([np.mean(MIXED) - np.mean(HIGH), np.mean(HIGH) - np.mean(LOW)])
    assert pairs.p_value[0] >= stats.ttest_ind(HIGH, MIXED, equal_var=False).pvalue * (1 - 1e-9)
    assert pairs.p_holm[1] == pytest.approx(2 * pairs.p_value[1])  # two tests: that at 5 is the report's own

    a, b, trained = results.figure("test_length").axes[0].lines
    assert a.get_xydata() == pytest.approx(np.array([[5, np.mean(HIGH)], [20, np.mean(HIGH)], [100, np.mean(LOW)]]))
    assert b.get_ydata() == pytest.approx([np.mean(HIGH), np.mean(MIXED), np.mean(HIGH)])
    assert trained.get_xdata() == [5, 5]
    assert results.table("other_evaluations", archs="a").test_length.tolist() == [5, 20, 100]


def test_a_diverged_run_is_never_better_than_the_others_there(evaluated):
    lower = [-5, -6, -7, -8, None]  # outside the declared range, and the last policy's actions were not finite
    results = evaluated({"length=9": ([-1] * 6, lower)}, {"length": 5}, tests=[*HIGH[:5], "diverged"])
    row = results.table("other_evaluations", archs="b").iloc[0]
    assert (row.n, row["mean"]) == (6, -7)


def test_a_failure_scores_the_lowest_there_even_if_that_is_not_drawn(evaluated):
    results = evaluated({"length=9": ([-9] * 6, [-3] * 5)}, {"length": 5}, tests=[*HIGH[:5], "diverged"])
    assert results.figure("test_length", archs="b").axes[0].lines[0].get_ydata()[-1] == -4


def test_an_unknown_training_value_stands_apart_and_other_keys_make_panels(evaluated):
    labels = [f"length={length},noise={noise}" for length in (8, 16) for noise in (0, 0.5)]
    results = evaluated(dict.fromkeys(labels, (LOW, LOW)), {"noise": 0})
    quiet, noisy = results.figure("test_length", archs="a").axes
    assert (quiet.get_title(), noisy.get_title()) == ("e", "e, noise=0.5")
    assert [tick.get_text() for tick in quiet.get_xticklabels()] == ["as trained", "8", "16"]
    assert [len(line.get_xdata()) for line in quiet.lines[:2]] == [2, 1] and len(noisy.lines) == 1


def test_a_label_is_read_back():
    assert arguments("size=[1, 2],mode=a=b,g=1e-05,hard=True") == {
        "size": "[1, 2]",
        "mode": "a=b",
        "g": 1e-5,
        "hard": "True",
    }
