import json
from pathlib import Path

import pandas as pd
import pytest

import analysis
from analysis import store
from sweeps.cli import main
from sweeps.reproduction.target import load_protocol, shipped_targets
from sweeps.reproduction.verdict import judge
from sweeps.search.sweep import run_sweep

pytestmark = pytest.mark.usefixtures("one_probe")

STEPS = [100, 200, 300, 400, 500]
# The allowed gaps are 5% of the range of 10, but for the second, where two deviations are more.
CURVE = [[100, 0, 0.1], [200, 2, 1], [300, 4, 0.1], [400, 8, 0.1], [500, 10, 0.1]]
TARGET = {
    "title": "<b>A</b> paper",
    "citation": "Someone, 2020",
    "metric": "return_mean",
    "definition": "the mean return",
    "min_seeds": 2,
    "published": [{"arch": "none", "env": "tmaze", "curve": CURVE}],
    "space": {"envs": ["tmaze"], "archs": ["none"], "test": {"seeds": 2}},
}


def write_target(folder, **changes):
    (folder / "target.json").write_text(json.dumps(TARGET | changes))
    return str(folder / "target.json")


def verdict(folder, returns, overrides=(), second="done", **changes):
    """Two seeds, either side of `returns`."""
    with store.writing(folder) as results:
        for seed, (status, shift) in enumerate([("done", 3), (second, -3)]):
            run = {"run_id": f"r{seed}", "arch": "none", "env": "tmaze", "phase": "test", "trial": 0, "seed": seed}
            results.put("runs", [run | {"status": status, "steps": 500, "score": returns[-1] + shift}])
            points = zip(STEPS, returns, strict=False)
            results.put("curves", [{"run_id": f"r{seed}", "steps": s, "return_mean": r + shift} for s, r in points])
    return judge(load_protocol(write_target(folder, **changes), overrides), analysis.load(folder))


@pytest.mark.parametrize(
    ("returns", "within", "passed"),
    [
        ([0.4, 3.9, 3.6, 8, 10], [1, 1, 1, 1, 1], True),
        ([0.6, 2, 4, 8, 10], [0, 1, 1, 1, 1], True),
        ([0.6, 4.1, 4, 8, 10], [0, 0, 1, 1, 1], False),
        ([0, 2, 4, 8, 10.6], [1, 1, 1, 1, 0], False),
        ([0, 2, 4, 8], [1, 1, 1, 1, 0], False),
    ],
)
def test_the_rule_for_curves(tmp_path, returns, within, passed):
    found = verdict(tmp_path, returns)
    assert (found.checkpoints.within.tolist(), found.passed) == (within, passed)
    assert found.sentence.startswith("Reproduced" if passed else "Not reproduced")


def test_only_the_published_protocol_with_all_its_seeds_reproduces(tmp_path):
    exact = [0, 2, 4, 8, 10]
    assert verdict(tmp_path, exact, ["seed=7"], scope="first 5 of 9").sentence.endswith("first 5 of 9, 2 seeds.")
    assert verdict(tmp_path, exact, ["seed=7"]).passed
    changed = verdict(tmp_path, exact, ["train.lr=0.5"])
    assert not changed.passed and "train.lr" in changed.sentence
    assert not verdict(tmp_path, exact, min_seeds=5).passed
    assert "1 of 2 seeds" in verdict(tmp_path, [value - 3 for value in exact], second="diverged").sentence


def test_a_table_cell_is_within_on_both_sides_but_reached_from_below(tmp_path):
    def cell(mean):
        return [{"arch": "none", "env": "tmaze", "mean": mean, "sd": 0.01}]

    rising_then_falling = [0, 0.9, 0.5]
    assert verdict(tmp_path, rising_then_falling, metric="best_return", published=cell(0.94)).passed
    assert not verdict(tmp_path, rising_then_falling, metric="best_return", published=cell(0.8)).passed
    reach = {"metric": "score", "claim": "reach", "published_steps": 5000}
    reached = verdict(tmp_path, rising_then_falling, published=cell(0.1), **reach)
    assert reached.passed and "eproduc" not in reached.sentence
    assert reached.checkpoints.share_of_published_steps.item() == 0.1
    assert not verdict(tmp_path, rising_then_falling, published=cell(0.56), **reach).passed


def test_the_best_return_is_of_the_episodes_of_a_whole_epoch(tmp_path):
    # The epochs' means are 0.25 and 0.4. The last rollout makes no whole one.
    points = zip(STEPS, [1.0, 0.0, None, 0.4, 0.9], [1, 3, 0, 2, 5], strict=True)
    rows = [{"steps": steps, "return_mean": mean, "episodes": count} for steps, mean, count in points]
    with store.writing(tmp_path) as results:
        for seed in range(2):
            run = {"run_id": f"r{seed}", "arch": "none", "env": "tmaze", "phase": "test", "trial": 0, "seed": seed}
            results.put("runs", [run | {"status": "done", "steps": 500, "score": 0.3}])
            results.put("curves", [row | {"run_id": run["run_id"]} for row in rows])
    keys = {"metric": "best_return", "claim": "reach", "epoch_steps": 200, "tolerance": 0.01}
    for mean, passed in [(0.409, True), (0.411, False)]:
        path = write_target(tmp_path, published=[{"arch": "none", "env": "tmaze", "mean": mean}], **keys)
        found = judge(load_protocol(path, ()), analysis.load(tmp_path))
        assert (found.passed, *found.checkpoints.loc[0, ["ours", "test_score"]]) == (passed, 0.4, 0.3)


def with_control(folder, gru, none, published, overrides=(), **changes):
    """The verdict on a GRU whose control has no memory. Each has a curve for every seed, and a budget of 400 steps."""
    with store.writing(folder) as results:
        for position, (arch, curves) in enumerate({"gru": gru, "none": none}.items()):
            info = {"arch_family": arch, "env_family": "tmaze", "steps": 400}
            results.put("cells", [{"arch": arch, "env": "tmaze", "position": position, "info": info}])
            for seed, curve in enumerate(curves):
                run = {"run_id": f"{arch}{seed}", "arch": arch, "env": "tmaze", "phase": "test", "trial": 0}
                results.put("runs", [run | {"seed": seed, "status": "done", "steps": 500, "score": curve[-1]}])
                points = [{"steps": steps, "return_mean": value} for steps, value in zip(STEPS, curve, strict=True)]
                results.put("curves", [{"run_id": run["run_id"]} | point for point in points])
    space = {"envs": ["tmaze"], "archs": ["gru", "none"], "test": {"seeds": len(gru)}}
    published = [{"arch": "gru", "env": "tmaze", "control": "none"} | published]
    path = write_target(folder, space=space, published=published, **changes)
    return judge(load_protocol(path, overrides), analysis.load(folder))


def test_a_threshold_is_passed_by_most_seeds_within_the_budget_and_not_by_the_control(tmp_path):
    early, falls_back, too_late, never = [0, 5, 9, 9, 9], [0, 0, 6, 1, 1], [0, 0, 0, 4, 9], [0] * 5
    found = with_control(tmp_path, [early, falls_back, too_late], [never] * 3, {"threshold": 5}, claim="pass")
    assert found.passed and found.checkpoints.seed_steps.item() == "200 300 never"
    assert found.sentence == "Passed: 1 of 1 thresholds crossed by most seeds, 3 seeds. Each control fails, as it must."
    assert not with_control(tmp_path, [early, too_late, too_late], [never] * 3, {"threshold": 5}, claim="pass").passed
    found = with_control(tmp_path, [early] * 3, [early, early, never], {"threshold": 5}, claim="pass")
    assert not found.passed and "none on tmaze matches them too" in found.sentence


def test_without_its_control_a_target_is_not_passed(tmp_path):
    found = with_control(tmp_path, [[9] * 5] * 3, [], {"threshold": 5}, ["archs.none=null"], claim="pass")
    assert not found.passed
    assert found.sentence.endswith("crossed by most seeds, 3 seeds. --set removed none on tmaze.")


def test_with_published_seeds_the_band_is_that_of_a_difference_of_means(tmp_path):
    curve = [[400, 10, 4], [500, 10, 0.1]]
    found = with_control(tmp_path, [[10] * 5] * 3, [[4] * 5] * 3, {"curve": curve, "seeds": 6, "range": 20})
    assert found.checkpoints.allowed.tolist() == pytest.approx([2 * 4 * (1 / 6 + 1 / 3) ** 0.5, 0.05 * 20])
    assert found.passed and not found.controls.within.any()


@pytest.mark.parametrize(("score", "passed"), [(476, True), (474, False)])
def test_one_published_run_allows_a_twentieth_of_the_range(tmp_path, score, passed):
    published = {"mean": 500, "seeds": 1, "range": 500}
    assert with_control(tmp_path, [[score] * 5] * 3, [[40] * 5] * 3, published, metric="score").passed == passed


@pytest.mark.parametrize("name", shipped_targets())
def test_every_shipped_target_loads_and_is_listed(name, capsys):
    protocol = load_protocol(name, [])
    assert protocol.space.test.seeds >= protocol.target.min_seeds and not protocol.changes
    assert main(["reproduce"]) == 0 and name in capsys.readouterr().out


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"citaton": "x"}, "Did you mean 'citation'"),
        ({"metric": "score"}, "needs a mean"),
        ({"claim": "pass"}, "needs a threshold"),
        ({"metric": "discounted_return"}, "log_discounted_return: true"),
        ({"published": [{"arch": "gru", "env": "tmaze", "curve": CURVE}]}, "no gru on tmaze"),
        ({"space": {"envs": ["tmaze"], "archs": ["nonne"]}}, "'none'"),
    ],
)
def test_a_bad_target_is_refused(tmp_path, capsys, changes, message):
    assert main(["reproduce", write_target(tmp_path, **changes)]) == 2
    error = capsys.readouterr().err
    assert message in error and "target.json" in error


def test_a_users_target_trains_misses_and_is_resumed_by_all(tmp_path, capsys, monkeypatch, sweep_in_this_process):
    def without_ray(space, out, **options):
        trained.append(len(sweep_in_this_process(space, out)))
        return run_sweep(space, out, **options)

    trained = []
    monkeypatch.setattr("sweeps.reproduction.check.run_sweep", without_ray)
    space = TARGET["space"] | {"steps": 4096}
    target = write_target(tmp_path, space=space, published=[TARGET["published"][0] | {"curve": [[4096, 50, 1]]}])
    logs = tmp_path / "logs.csv"
    logs.write_text("arch,env,seed,steps,return\na,b,0,2048,40\na,b,0,4096,50\n")
    assert main(["reproduce", target, "--out", str(tmp_path / "out"), "--reference", str(logs)]) == 1
    printed = capsys.readouterr().out
    assert "Not reproduced: 0 of 1 checkpoints" in printed and "On tmaze" not in printed  # the sweep's own advice
    last = analysis.load(tmp_path / "out").curves.query("steps == 4096").return_mean
    assert pd.read_csv(tmp_path / "out/report/checkpoints.csv").ours.item() == pytest.approx(last.mean(), abs=1e-5)
    assert "&lt;b&gt;A" in (tmp_path / "out/report/index.html").read_text()

    shipped = tmp_path / "targets"
    shipped.mkdir()
    for name, facts in {"out": {"minutes": 29}, "dear": {"minutes": 30, "cost": "half an hour"}}.items():
        (shipped / f"{name}.yaml").write_text(json.dumps(json.loads(Path(target).read_text()) | facts))
    monkeypatch.setattr("sweeps.reproduction.target.SHIPPED", shipped)
    assert main(["reproduce", "all", "--out", str(tmp_path)]) == 1
    printed = capsys.readouterr().out
    assert "Skipping dear: half an hour." in printed and "0 of 2 runs to do" in printed and trained == [2, 0]
    verdicts = pd.read_csv(tmp_path / "reproductions/verdicts.csv").set_index("target").verdict
    assert verdicts["dear"].startswith("Skipped") and verdicts["out"].startswith("Not reproduced")
