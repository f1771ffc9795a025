"""Verdicts over searches, equivalence, and what is recommended."""

import json
from unittest.mock import MagicMock

import numpy as np
import pytest
from scipy import stats

import analysis
from analysis import tables
from analysis.findings import Findings, answer
from analysis.findings.answer import need_for_memory
from analysis.findings.ranking import ranking
from analysis.findings.recommendation import recommendations
from analysis.stats.differences import Difference
from analysis.store import writing
from sweeps.search import resume

NOISE = np.array([-0.01, 0.004, 0.01, -0.004, 0.0, 0.002])


def searched(made_up, folder, scores, run=None, seeds=1, **options):
    """Each `seeds` entries of a cell's scores belong to one search."""
    info = {cell: {"repeats": len(own) // seeds, "test_seeds": seeds} for cell, own in scores.items()}
    meta = {"space": {}} | options.pop("meta", {})
    made_up.write_scores(folder, scores, info=info, run=run, meta=meta, **options)
    with writing(folder) as store:
        store.db.execute("UPDATE runs SET repeat = seed / ?", [seeds])
    return analysis.load(folder)


def test_the_search_is_the_unit(made_up, tmp_path):
    a = np.repeat([0.7, 0.4, 0.6], 4) + np.tile(NOISE[:4], 3)
    b = np.repeat([0.3, 0.5, 0.4], 4) + np.tile(NOISE[:4], 3)
    results = searched(made_up, tmp_path, {("b", "e"): b, ("a", "e"): a}, seeds=4, score_range=None)
    means_a, means_b = a.reshape(3, 4).mean(1), b.reshape(3, 4).mean(1)
    expected = stats.ttest_ind(means_a, means_b, equal_var=False)
    pair, cell = tables.pairs(results).iloc[0], tables.scores(results).iloc[1]
    assert stats.ttest_ind(a, b, equal_var=False).pvalue < 0.01  # what counting seeds would have said
    # Of the 20 ways to deal the six searches, as many as 6 give so large a gap.
    assert (pair.unit, pair.verdict, pair.p_value) == ("search", "unclear", pytest.approx(6 / 20))
    assert (pair.difference_low, pair.difference_high) == pytest.approx(expected.confidence_interval())
    assert (cell.searches, cell.n, cell["median"]) == (3, 12, pytest.approx(0.6))
    assert (cell.low, cell.high) == pytest.approx(stats.ttest_1samp(means_a, 0).confidence_interval())


def notes_on(raised):
    """What `memsweep resume` notes when it raises these counts, so that a new wording there fails here."""
    return resume.Changes.notes.fget(MagicMock(raised=raised, changed=[], dropped_cells=[]))


def extended(folder, *launches):
    """One more launch for each list of notes."""
    with writing(folder) as store:
        for notes in launches:
            launch = store.add_launch("memsweep resume", {}, {})
            store.db.execute("UPDATE launches SET notes = ? WHERE launch = ?", [json.dumps(notes), launch])
    return analysis.load(folder)


def test_three_lucky_runs_get_no_verdict_and_no_intervals_far_apart(made_up, tmp_path):
    outcomes = {"a": [1, 1, 1], "b": [0, 0, 0], "c": [0, 1, 0], "d": [1, 0, 1]}
    scores = {(arch, "e"): 0.01 + 0.98 * np.array(own) + NOISE[:3] / 3 for arch, own in outcomes.items()}
    findings = Findings(analysis.load(made_up.write_scores(tmp_path, scores, score_range=None)))
    assert set(findings.pairs.verdict) == {"unclear"} and findings.pairs.p_value.min() > 0.03
    assert "In 6 of 6 comparisons on one environment, the runs are too few" in answer.basis(findings)
    ends = tables.aggregate(findings.results).groupby("metric").agg({"low": "max", "high": "min"})
    assert (ends.low < ends.high).all()


def test_each_extension_lowers_the_level(made_up, tmp_path):
    spread = 0.1 * NOISE / NOISE.std(ddof=1)
    results = searched(made_up, tmp_path, {("b", "e"): 0.5 + spread, ("a", "e"): 0.68 + spread})
    first = tables.pairs(results).iloc[0]
    assert (first.verdict, first.alpha) == ("better", 0.04) and first.p_holm > 0.005
    both = notes_on({"search.repeats": (2, 4), "test.seeds": (1, 2)})
    second = tables.pairs(extended(tmp_path, both, ["Something else."])).iloc[0]
    assert (second.verdict, second.alpha, second.p_holm) == ("unclear", pytest.approx(0.005), first.p_holm)
    assert tables.pairs(extended(tmp_path, both[:1])).alpha[0] == pytest.approx(0.0025)


@pytest.mark.parametrize(("trials", "extensions"), [(2, 0), (0, 1)])
def test_going_on_from_one_search_is_the_first_look_at_architectures(made_up, tmp_path, trials, extensions):
    made_up.write_sweep(tmp_path, {"a": {}}, {"e": {}}, trials=trials, points=2)
    assert extended(tmp_path, notes_on({"search.repeats": (1, 8)})).extensions == extensions


def test_a_difference_adds_its_cells_intervals_in_squares():
    (a_low, a_high), (b_low, b_high) = (stats.binomtest(k, 8).proportion_ci() for k in (6, 1))
    found = Difference(1.0 * (np.arange(8) < 6), 1.0 * (np.arange(8) < 1), (0, 1))
    below, above = np.hypot(6 / 8 - a_low, b_high - 1 / 8), np.hypot(a_high - 6 / 8, 1 / 8 - b_low)
    assert found.interval == pytest.approx((5 / 8 - below, 5 / 8 + above))


def test_equivalence_needs_the_whole_interval_within_the_margin(made_up, tmp_path):
    levels = {"near": (0.6, 0.62), "apart": (0.6, 0.7), "opposite": (0.7, 0.6), "solved": (0.98, 0.98)}
    noise = np.tile(NOISE, 15)  # 90 searches leave 4% for outcomes that were not seen
    scores = {(arch, env): levels[env][index] + noise for index, arch in enumerate("ba") for env in levels}
    for margin, expected in ((0.06, ["near", "solved"]), (0.02, []), (0.2, [*levels, "all"])):
        pairs = tables.pairs(searched(made_up, tmp_path / str(margin), scores, meta={"test": {"margin": margin}}))
        assert pairs.env[pairs.equivalent].tolist() == expected


def test_two_that_both_solve_a_task_can_differ_in_auc_and_steps(made_up, tmp_path):
    searched(made_up, tmp_path, {("slow", "e"): 0.98 + NOISE, ("fast", "e"): 0.98 + NOISE})
    with writing(tmp_path) as store:
        store.db.execute("UPDATE runs SET auc = score - IIF(arch = 'slow', 0.5, 0.2)")
        store.db.execute("UPDATE curves SET return_mean = 0.95 WHERE steps = 500 AND run_id LIKE 'fast%'")
        for run in store.runs(arch="slow"):  # a start that is high only because the best episodes end first
            store.put("curves", [{"run_id": run.run_id, "steps": 10, "return_mean": 1.0}])
    findings = Findings(analysis.load(tmp_path))
    pair = findings.pairs.iloc[0]
    assert (pair.arch_a, pair.verdict, pair.auc_verdict, pair.auc_gap) == (
        "fast",
        "unclear",
        "better",
        pytest.approx(0.3),
    )
    assert pair.auc_p_holm == pair.auc_p_value  # the scores' tests are another family
    assert findings.scores.steps_to_solve.tolist() == [1000, 500]
    assert "solves the task in 1,000 steps against 500" in recommendations(findings)[0].reason


def test_an_overall_lead_says_when_one_task_makes_it(made_up, tmp_path):
    leads = {"one": {"x": 0.5, "y": 0, "z": -0.1}, "broad": {"x": 0.5, "y": 0.2, "z": 0.1}}
    for name, by_env in leads.items():
        scores = {(arch, env): 0.3 + NOISE + lead * (arch == "a") for arch in "ba" for env, lead in by_env.items()}
        findings = Findings(searched(made_up, tmp_path / name, scores))
        said = answer.overall(findings)
        assert findings.verdicts["a", "b", "all"] == "better"
        assert ("rests on x alone" in said, "worse than b on z" in said) == (name == "one",) * 2


def test_the_cheapest_that_is_as_good_is_recommended(made_up, tmp_path):
    levels = {"close": (0.7, 0.69), "solved": (0.98, 0.975), "worse": (0.7, 0.5)}
    levels["solved, but worse"] = (0.98, 0.96)
    scores = {(arch, env): levels[env][index] + NOISE for index, arch in enumerate(["big", "small"]) for env in levels}
    scores |= {("big", "noisy"): 0.6 + 20 * NOISE, ("small", "noisy"): 0.58 + 20 * NOISE}
    run = {(arch, env): {"params": 9000 if arch == "big" else 1000} for arch, env in scores}
    found = recommendations(Findings(searched(made_up, tmp_path, scores, run)))
    assert {each.env: each.arch for each in found} == {
        "close": "small",
        "solved": "small",
        "worse": "big",
        "solved, but worse": "big",
        "noisy": "big",
    }
    reasons = ["as big in these runs", "like big", "better than small", "better than small", "cannot tell"]
    for each, words in zip(found, reasons, strict=True):
        assert words in each.reason


def test_the_smallest_winner_that_holds_its_own_is_the_configuration(made_up, tmp_path):
    searched(made_up, tmp_path, {("a", "e"): [0.8, 0.3, 0.72, 0.8]})
    with writing(tmp_path) as store:
        for run, size in zip(store.runs(), [64, 16, 32, 128], strict=True):
            store.update_run(run.run_id, params=size, draw=json.dumps({"size": size}))
    assert recommendations(Findings(analysis.load(tmp_path)))[0].config == {"size": 32}


def advice(made_up, folder, levels, deviation, params=None, units=6):
    noise = np.resize(NOISE, units)
    scores = {(arch, "e"): level + deviation * noise / noise.std(ddof=1) for arch, level in levels.items()}
    run = {(arch, "e"): {"params": count} for arch, count in (params or {}).items()}
    findings = Findings(searched(made_up, folder, scores, run))
    return answer.next_steps(findings, recommendations(findings))


def test_an_unclear_answer_says_how_many_searches_would_settle_it(made_up, tmp_path):
    # At the next look's level, a gap of one deviation is found by 24 in each group less often than 80%, and by 32 more.
    powers = [stats.nct.sf(stats.t.isf(0.005 / 2, 2 * n - 2), 2 * n - 2, np.sqrt(n / 2)) for n in (24, 32)]
    assert powers[0] < 0.8 < powers[1]
    assert advice(made_up, tmp_path, {"b": 0.5, "a": 0.6}, 0.1, {"a": 9000}) == [
        (
            "About 26 more searches would settle a against b on e.",
            f"memsweep resume {tmp_path} --set search.repeats=32",
        )
    ]


@pytest.mark.parametrize(
    ("levels", "deviation", "params"),
    [
        ({"b": 0.5, "a": 0.6}, 0.1, {"b": 9000}),
        ({"b": 0.95, "a": 0.97}, 0.02, {"a": 9000}),
        ({"b": 0.5, "a": 0.56}, 0.15, {"a": 9000}),
    ],
    ids=["the rival is dearer and cannot be much better", "both solve the task", "it would take too many"],
)
def test_more_searches_are_not_advised_where_they_would_change_nothing(made_up, tmp_path, levels, deviation, params):
    assert advice(made_up, tmp_path, levels, deviation, params) == []


def test_too_few_searches_for_any_verdict_are_raised_to_enough(made_up, tmp_path):
    (step,) = advice(made_up, tmp_path, {"none": 0.1, "lstm": 0.8}, 0.01, units=2)
    assert step.command.endswith("search.repeats=8")


@pytest.mark.parametrize(
    ("core", "floor", "recommended"),
    [
        (0.56 + 15 * NOISE, 0.5 + 15 * NOISE, "none"),
        (0.3 + NOISE, 0.5 + NOISE, "none"),
        (0.7 + NOISE, 0.5 + NOISE, "lstm"),
        (0.8 + NOISE[:2], 0.2 + NOISE[:2], "lstm"),
        ([0.95, 0.96, 0.2, 0.21, 0.22, 0.23], 0.2 + NOISE, "lstm"),
        ([0.51], [0.5], "lstm"),
    ],
    ids=["a lead within the noise", "worse", "better", "too few for a verdict", "only the core ever solves", "one"],
)
def test_no_memory_is_needed_if_no_core_beats_the_floor(made_up, tmp_path, core, floor, recommended):
    findings = Findings(searched(made_up, tmp_path, {("none", "e"): floor, ("lstm", "e"): core}))
    (found,) = recommendations(findings)
    assert found.arch == recommended
    assert found.reason.startswith("No memory is needed at this budget") == (recommended == "none")
    assert ("no sign that the task needs memory" in need_for_memory(findings, "e")) == (recommended == "none")


def test_one_search_names_two_configurations_and_ranks_nothing(made_up, tmp_path):
    levels = {"a": 0.8, "b": 0.6, "c": 0.4, "d": 0.2}
    scores = {(arch, env): level + NOISE for arch, level in levels.items() for env in "xy"}
    info = {cell: {"searched": {"lr": {"loguniform": [0.1, 1]}}} for cell in scores}
    run = {cell: {"draw": {"lr": levels[cell[0]]}} for cell in scores}
    findings = Findings(analysis.load(made_up.write_scores(tmp_path / "searched", scores, info=info, run=run)))
    assert recommendations(findings)[0].reason.startswith(
        "The configuration a with lr=0.8 is better than b with lr=0.6"
    )
    assert ranking(findings).empty and not answer.overall(findings)
    assert "compares two configurations" in answer.basis(findings)
    repeated = Findings(searched(made_up, tmp_path / "repeated", scores, run))
    assert len(ranking(repeated)) == 4 and "a has the highest mean" in answer.overall(repeated)


def test_one_search_is_followed_by_the_default_number(made_up, tmp_path):
    findings = Findings(analysis.load(made_up.write_sweep(tmp_path, {"a": {}, "b": {}}, {"e": {}}, points=3)))
    commands = [step.command for step in answer.next_steps(findings, recommendations(findings))]
    assert commands == [f"memsweep resume {tmp_path} --set search.repeats=8"]
