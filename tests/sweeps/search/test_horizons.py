"""`horizon`, with runs whose scores are scripted."""

import json

import pytest

import analysis
from analysis.errors import InputError
from analysis.findings import Findings, horizons
from analysis.rules import rungs_reached
from sweeps import run_sweep
from sweeps.search.summary import print_summary

DELAYS = [1, 2, 3, 4, 5, 6]
LADDER = {
    "envs": [{"id": "repeat_previous", "args": {"delay": {"grid": DELAYS}}, "horizon": "delay"}],
    "train": {"num_envs": 8, "rollout_length": 16, "max_seq_len": 8},
    "steps": 256,
    "archs": {"mlp": {"core": "none"}, "gru": {"size": 4}, "lstm": {"size": 4}, "mingru": {"size": 4}},
    "search": {"repeats": 3, "trials": 1},
    "test": {"seeds": 1},
}
# How many of the three searches solve each delay.
SOLVERS = {
    "mlp": [0, 0, 3, 3, 3, 3],
    "gru": [3, 2, 1, 3, 0, 3],
    "lstm": [3, 3, 3, 3, 3, 2],
    "mingru": [3, 1, 1, 3, 3, 3],
}
TRIED = {"mlp": 2, "gru": 5, "lstm": 6, "mingru": 3}


def scripted(spec):
    """Two searches of three that just solve the task have a mean that does not."""
    return 0.9 if spec.repeat < SOLVERS[spec.arch][spec.config.env.args.get("delay", 3) - 1] else -0.5


def tried(bench, out="out"):
    return dict(bench.rows("SELECT arch, COUNT(DISTINCT env) FROM runs GROUP BY arch", out))


@pytest.mark.parametrize(
    ("outcomes", "count"),
    [([None] * 4, 2), ([True, None, None, None], 3), ([False, True, False, True], 3), ([True, False, True], 3)],
)
def test_a_value_waits_while_two_below_it_may_fail(outcomes, count):
    assert rungs_reached(outcomes) == count


def test_each_core_stops_at_its_second_failure_in_any_order_and_after_a_kill(bench, capsys):
    bench.script, space = scripted, bench.space(**LADDER)
    bench.run(space, cpus=1)
    assert tried(bench) == TRIED and bench.missing == ()
    bench.run(space, out="killed", cpus=5, order=1, events=60)
    assert tried(bench, "killed") != TRIED
    bench.run(space, out="killed", cpus=3, order=2)
    assert bench.results("killed") == bench.results()
    bench.run(space)
    assert not bench.started and not any(json.loads(notes) for (notes,) in bench.rows("SELECT notes FROM launches"))

    findings = Findings(analysis.load(bench.root / "out"))
    shown = horizons.by_architecture(findings.results, findings.horizons)
    assert shown.to_numpy().tolist() == [["lstm", "6+"], ["gru", "4 (but not 3)"], ["mingru", "1"], ["mlp", "none"]]
    assert findings.pairs.empty and not findings.results.shared_envs and not findings.scores.missing.any()
    print_summary(bench.root / "out")
    said = capsys.readouterr().out
    assert "On repeat_previous, the furthest is delay 6, by lstm.\n" in said and "95% interval" not in said


def test_added_searches_keep_every_run_and_judge_the_values_again(bench):
    bench.script = scripted
    bench.run(bench.space(**LADDER))
    bench.run(bench.space("search.repeats=5", **LADDER))  # now only three solvers are most
    assert tried(bench) == TRIED and bench.rows("SELECT COUNT(*) FROM runs WHERE superseded") == [(0,)]
    table = Findings(analysis.load(bench.root / "out")).horizons.set_index("arch")
    assert table.longest_solved[["gru", "lstm"]].tolist() == [1, 5] and table.longest_tried["gru"] == 3


def test_a_crash_is_no_failure_to_remember(bench):
    def crashing(spec):
        return 1 / 0 if spec.arch == "lstm" and spec.config.env.args["delay"] in (2, 4) else scripted(spec)

    bench.script, space = crashing, bench.space(**LADDER)
    bench.run(space)
    table = Findings(analysis.load(bench.root / "out")).horizons.set_index("arch")
    assert table.loc["lstm", ["longest_solved", "longest_tried", "shorter_unsolved"]].tolist() == [3, 3, ""]
    bench.script = scripted
    bench.run(space, retry_failed=True)
    assert tried(bench) == TRIED


def test_any_argument_climbs_in_the_order_of_its_grid(bench):
    bench.script = lambda spec: 0.95 if spec.config.env.args["length"] >= 20 else 0
    envs = [{"id": "repeat_previous", "args": {"length": {"grid": [40, 20, 10, 8, 6]}}, "horizon": "length"}]
    bench.run(bench.space(**LADDER | {"envs": envs, "archs": {"gru": {"size": 4}}}))
    (row,) = Findings(analysis.load(bench.root / "out")).horizons.itertuples()
    assert (row.key, row.longest_solved, row.longest_tried) == ("length", 20, 8)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("envs.0.horizon=length", "has a grid of numbers"),
        ("envs.0.horizon=200", "TimeLimit"),
        ("minutes=5", "cannot go with `minutes`"),
    ],
)
def test_a_horizon_that_cannot_be_found_is_refused(bench, change, message):
    with pytest.raises(InputError, match=message):
        bench.space(change, **LADDER)


def test_a_horizon_needs_a_top_and_no_deadline(bench):
    envs = [{"id": "Pendulum-v1", "args": {"g": {"grid": [5, 10]}}, "horizon": "g"}]
    with pytest.raises(InputError, match="Give the environment a `score_range`"):
        bench.space(**LADDER | {"envs": envs})
    with pytest.raises(InputError, match="--minutes cannot go with `horizon`"):
        run_sweep(bench.space(**LADDER), bench.root / "out", minutes=5)
