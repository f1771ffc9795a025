"""The one scale, what failures score on it, and that everything drawn from it agrees."""

import json

import gymnasium
import numpy as np
import pandas as pd
import popgym  # noqa: F401  (registers its environments)
import pytest
from scipy import stats

import analysis
from analysis import tables
from analysis.findings import Findings
from analysis.findings.recommendation import recommendations
from analysis.reporting.sections import hyperparameters
from analysis.reporting.sections.method import cautions
from analysis.scale import attainable_range
from analysis.store import writing
from sweeps.cli import main
from sweeps.envs.arrays import NUMPY
from sweeps.envs.tasks import TASKS
from sweeps.search.summary import read_sweep

NOISE = np.array([-2, -1, 0, 1, 2])


@pytest.fixture
def found(made_up, tmp_path):
    """Findings on one environment. A number stands for five seeds around it."""

    def write(levels, chance=None, info=None, **options):
        scores = {(arch, "e"): own if isinstance(own, list) else own + NOISE for arch, own in levels.items()}
        random = None if chance is None else {"mean": chance, "deviation": 50, "episodes": 400}
        facts = {cell: {"random": random, "is_ceiling": cell[0] == "ceiling", **(info or {})} for cell in scores}
        made_up.write_scores(tmp_path, scores, info=facts, **{"score_range": None} | options)
        return Findings(analysis.load(tmp_path))

    return write


@pytest.mark.parametrize(
    ("levels", "chance", "declared", "ends", "aggregated"),
    [
        ({"a": 400, "none": 300}, 250, (-900, 500), (250, 500), True),
        ({"a": 400, "b": 100}, 250, None, (250, 400), True),
        ({"a": 400, "ceiling": 450}, 250, None, (250, 450), True),
        ({"a": 3, "b": 1}, 0, None, (0, 3), False),  # within the noise of random play
        ({"a": 400, "none": 350, "b": 100}, None, (0, 500), (350, 500), True),
        ({"a": -160, "b": -310, "c": -1200}, None, (-3255, 0), (-1200, 0), True),
        ({"a": 480, "b": 95}, None, None, (95, 480), True),
        ({"a": 480, "b": 450}, None, (0, 500), (0, 500), True),
        ({"a": 498, "none": 497}, None, (0, 500), (0, 500), False),
        ({"a": 500, "b": 499}, None, None, (0, 500), False),
        ({"a": 0.5, "b": -0.5}, None, None, (-2.5, 0.5), False),  # far apart for their size, but tied
    ],
)
def test_the_ends_of_the_scale(found, levels, chance, declared, ends, aggregated):
    (row,) = tables.scales(found(levels, chance, score_range=declared).results).itertuples()
    assert (row.low, row.high, row.aggregated) == (*ends, aggregated)


def test_gaps_and_solved_are_measured_from_chance(found):
    findings = found({"b": 375, "a": 475}, chance=250, score_range=(-500, 500))
    assert findings.pairs.gap[0] == pytest.approx(100 / 250)
    assert findings.scores.solved.tolist() == [0, 3]  # from 475 up
    assert tables.aggregate(findings.results).query("metric == 'mean'").value.tolist() == pytest.approx([0.5, 0.9])


def test_a_tiny_gap_cancels_no_large_one(made_up, tmp_path):
    levels = {("gru", "hard"): 95, ("lstm", "hard"): 480, ("gru", "easy"): 499.9, ("lstm", "easy"): 499}
    made_up.write_scores(tmp_path, {cell: level + NOISE / 100 for cell, level in levels.items()}, score_range=None)
    findings = Findings(analysis.load(tmp_path))
    pairs = findings.pairs.set_index("env")
    assert pairs.verdict.to_dict() == {"hard": "better", "easy": "unclear", "all": "better"}
    assert pairs.gap.tolist() == pytest.approx([1, -0.9 / 499.9, 1])
    assert any("on easy" in each and "--score-range" in each for each in cautions(findings))


@pytest.mark.parametrize(
    ("fragile", "other", "chance", "mean"),
    [
        ([500, 490, "diverged", "diverged", "diverged"], 496, 250, (990 + 3 * 250) / 5),
        ([500, "diverged", "running", "failed"], 102, 250, (500 + 100) / 2),  # the other's worst seed is below chance
        (["diverged"] * 5, 496, 250, 250),
        ([900, 900, 900, "diverged"], 102, None, (2700 + 100) / 4),
        ([420, *["diverged"] * 4], 382, None, 420 / 5),  # the rival is no low end
        ([900, *["diverged"] * 4], 382, None, 900 / 5),  # nor does one survivor make it one
    ],
)
def test_a_diverged_run_scores_the_low_end_or_less(found, fragile, other, chance, mean):
    findings = found({"fragile": fragile, "other": other}, chance)
    assert findings.cells["fragile", "e"].mean == pytest.approx(mean)
    assert recommendations(findings)[0].arch == ("fragile" if mean > other else "other")


def test_nothing_is_recommended_where_every_run_diverged(found):
    assert recommendations(found({"a": ["diverged"] * 3}, score_range=(0, 500)))[0].arch is None


def test_a_diverged_run_counts_in_the_area_under_the_curve(found):
    findings = found({"a": [500, "diverged"]}, chance=250, run={("a", "e"): {"auc": 450.0}})
    assert findings.scores.auc[0] == (450 + 250) / 2


@pytest.mark.parametrize(
    ("trials", "mean", "diverged", "missing"),
    [
        (["diverged", "diverged"], (490 + 250) / 2, 1, 0),
        (["diverged", "running"], 490, 0, 2),
        (["diverged"], 490, 0, 2),
        (["diverged", "failed"], 490, 0, 2),
        (["diverged", "done"], 490, 0, 2),
    ],
)
def test_a_search_whose_trials_all_diverged_is_one_diverged_run(found, tmp_path, trials, mean, diverged, missing):
    found({"a": [480, 500]}, chance=250, info={"repeats": 2, "trials": 2})
    with writing(tmp_path) as store:
        for trial, status in enumerate(trials):
            run = {"run_id": f"t{trial}", "arch": "a", "env": "e", "phase": "search", "repeat": 1, "trial": trial}
            store.put("runs", [run | {"seed": 9, "status": status, "score": 400.0 if status == "done" else None}])
    row = Findings(analysis.load(tmp_path)).cells["a", "e"]
    assert (row.mean, row.diverged, row.missing) == (mean, diverged, missing)


@pytest.mark.parametrize(
    ("source", "levels", "declared", "flagged", "recommended"),
    [
        ("imported", {"lstm": 498, "mlp": 22}, None, ["mlp"], "lstm"),
        ("imported", {"lstm": 498, "mlp": 22}, (0, 500), ["mlp"], "lstm"),
        ("imported", {"lstm": 498, "mlp": 22}, (0, 1000), ["mlp"], "lstm"),
        ("imported", {"lstm": 451, "none": 450}, (0, 500), [], "none"),  # a floor may have learnt much
        ("imported", {"lstm": 11, "none": 10}, (0, 500), ["lstm", "none"], None),
        ("trained", {"lstm": 251, "gru": 250}, (0, 500), ["lstm", "gru"], None),  # our own curves begin untrained
    ],
)
def test_a_flat_log_is_not_taken_for_chance(found, tmp_path, source, levels, declared, flagged, recommended):
    found(levels, score_range=declared, run={(arch, "e"): {"source": source} for arch in levels})
    with writing(tmp_path) as store:
        store.db.execute("DELETE FROM curves")
        for run_id, score in store.db.execute("SELECT run_id, score FROM runs").fetchall():
            store.add_curve(run_id, ["steps", "return_mean"], [(at, score) for at in range(25, 1001, 25)])
    findings = Findings(analysis.load(tmp_path))
    assert [arch for (arch, _), symptoms in findings.symptoms.items() if symptoms == ["not_learning"]] == flagged
    assert recommendations(findings)[0].arch == recommended and findings.scores.random.isna().all()


def test_an_aggregate_allows_for_failures_that_were_not_seen(found):
    table = tables.aggregate(found({"a": [500] * 5}, chance=0, score_range=(0, 500)).results).set_index("metric")
    least = stats.binomtest(5, 5).proportion_ci().low
    np.testing.assert_allclose(table.loc[["mean", "median"], ["low", "high"]], [[least, 1]] * 2, atol=1e-3)
    # Of the middle half, the share that lies above the failures.
    np.testing.assert_allclose(table.loc["iqm", ["low", "high"]].tolist(), [(least - 0.25) / 0.5, 1], atol=2e-3)
    np.testing.assert_allclose(table.loc["optimality_gap", ["low", "high"]].tolist(), [0, 1 - least], atol=1e-3)


@pytest.mark.parametrize(("score", "params", "expected"), [(399, 950, "a"), (399, 900, "b"), (392, 100, "a")])
def test_a_rival_must_be_cheaper_by_a_tenth_and_not_worse(found, score, params, expected):
    findings = found({"a": 400, "b": score}, chance=0, score_range=(0, 500), run={("b", "e"): {"params": params}})
    assert (findings.pairs.verdict[0] == "worse") == (score == 392)
    assert recommendations(findings)[0].arch == expected


def test_the_report_and_the_commands_name_one_winner(found, tmp_path, capsys):
    search = {"metric": "score", "seeds": 1}
    meta = {"space": {}, "space_folder": None, "code": {}, "quick": False, "plans": [["a", "e", {}]], "search": search}
    info = {"repeats": 3, "trials": 1, "test_seeds": 1, "searched": {"size": {"choice": [32, 34, 64]}}}
    found({"a": [400, 405, 410]}, chance=0, info=info, meta=meta)
    with writing(tmp_path) as store:
        for repeat, (run, size) in enumerate(zip(store.runs(), [32, 34, 64], strict=True)):
            own = {"repeat": repeat, "params": size, "draw": json.dumps({"size": size})}
            store.update_run(run.run_id, **own)
            trial = {"run_id": str(size), "arch": "a", "env": "e", "phase": "search", "trial": 0, "seed": 9}
            store.put("runs", [trial | own | {"status": "done", "score": 300.0 + size}])
    findings = Findings(analysis.load(tmp_path))
    assert recommendations(findings)[0].config == read_sweep(tmp_path).winner(("a", "e")).draw == {"size": 34}
    assert next(hyperparameters.blocks(findings)).shown.Configuration.tolist() == ["size=34"]
    assert main(["status", str(tmp_path)]) == 0 and " 334 " in capsys.readouterr().out


@pytest.mark.parametrize(
    ("env", "best"),
    [
        ({"id": "bandit", "args": {"arms": 2, "pulls": 2}}, 1 / 2 + (2 / 3 + 1 / 2) / 2),  # stay after a win
        ({"id": "sweeps.envs:memsweep/bandit-v0"}, 6.66),  # by backward induction
        ({"id": "bandit", "args": {"pulls": 100}}, 78.3),  # the Gittins index in Duan et al.'s table
        ({"id": "bandit", "args": {"arms": 50, "pulls": 500}}, 463.7),
        ({"id": "bandit", "args": {"full_state": True}}, 10 * 5 / 6),
        ({"id": "bandit", "args": {"pulls": 10**6}}, None),
        ({"id": "popgym-BattleshipEasy-v0"}, None),
        ({"id": "popgym-NoisyPositionOnlyPendulumEasy-v0"}, None),
        ({"id": "popgym-NoisyPositionOnlyCartPoleHard-v0"}, None),
        ({"id": "MiniGrid-MultiRoom-N6-v0"}, None),
        ({"id": "popgym-PositionOnlyCartPoleEasy-v0"}, 10),
        ({"id": "MiniGrid-DoorKey-8x8-v0"}, 10),
        ({"id": "mine.py:bandit"}, 10),
    ],
)
def test_the_top_is_attainable_or_absent(env, best):
    assert attainable_range(env, (0, 10)) == (best and (0, pytest.approx(best, rel=0.008)))


def test_bounds_without_a_known_top_still_hold_the_interval(found):
    run = {("a", "e"): {"config": {"env": {"id": "MiniGrid-FourRooms-v0"}}}}
    (row,) = found({"a": [0, 0, 0, 1]}, score_range=(0, 1), run=run).scores.itertuples()
    assert (row.low, row.high) == pytest.approx(stats.binomtest(1, 4).proportion_ci()) and pd.isna(row.solved)


@pytest.mark.parametrize("task", ["bandit", "stateless_pendulum"])
def test_a_tasks_top_is_that_of_its_default_arguments(task):
    given = {"id": task, "args": TASKS[task]().options.model_dump()}
    assert attainable_range({"id": task}, (0, 10)) == attainable_range(given, (0, 10))


def test_a_scripted_swing_solves_the_pendulum():
    task = TASKS["stateless_pendulum"]()

    def play(policy):
        state, returns = task.reset(NUMPY, np.random.default_rng(0).random((2000, 2), np.float32)), 0
        for _ in range(task.max_steps):
            state, reward, _, _ = task.step(NUMPY, state, np.clip(policy(*state[1:]), -1, 1)[:, None], None)
            returns += reward
        return returns.mean()

    def swing(angle, spin):
        lacking_energy = 15 * (1 - np.cos(angle)) - spin**2 / 2
        return np.where(abs(angle) < 0.5, -5 * angle - spin, np.sign(spin) * lacking_energy)

    rng, top = np.random.default_rng(1), attainable_range({"id": "stateless_pendulum"}, task.score_range)[1]
    chance = play(lambda angle, _: rng.uniform(-1, 1, len(angle)))
    assert 0.97 < (play(swing) - chance) / (top - chance) < 1


@pytest.mark.parametrize("level", ["Easy", "Medium", "Hard"])
def test_a_popgym_bandit_has_the_top_of_our_own_in_its_units(level):
    env = gymnasium.make(name := f"popgym-MultiarmedBandit{level}-v0").unwrapped
    pulls = env.max_episode_length
    _, wins = attainable_range({"id": "bandit", "args": {"arms": env.num_bandits, "pulls": pulls}}, (0, pulls))
    assert attainable_range({"id": name}, (-1, 1)) == (-1, pytest.approx((wins - (pulls - wins)) / pulls))


@pytest.mark.parametrize(("level", "decks"), [("Easy", 1), ("Medium", 2), ("Hard", 3)])
def test_counting_cards_reaches_the_top_of_higher_lower(level, decks):
    env, returns = gymnasium.make(name := f"popgym-HigherLower{level}-v0").unwrapped, np.zeros(300 // decks)
    for episode in range(len(returns)):
        (card, _), left, ended = env.reset(seed=episode), np.full(13, 4 * decks), False
        while not ended:
            left[card] -= 1
            card, reward, ended, _, _ = env.step(int(left[:card].sum() > left[card + 1 :].sum()))
            returns[episode] += reward
    error = returns.std() / np.sqrt(len(returns))
    assert attainable_range({"id": name}, (-1, 1))[1] == pytest.approx(returns.mean(), abs=3 * error)


@pytest.mark.parametrize(("entry", "solved"), [({}, 2), ({"score_range": [0, 10]}, 0)])
def test_a_stored_bound_gives_way_to_the_best_attainable_unless_the_space_gave_it(found, entry, solved):
    run, meta = {("a", "e"): {"config": {"env": {"id": "bandit"}}}}, {"space": {"envs": [{"id": "bandit"} | entry]}}
    assert found({"a": [6.3, 6.5, 6.6]}, chance=5, score_range=(0, 10), run=run, meta=meta).scores.solved[0] == solved
