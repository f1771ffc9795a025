"""The screen and what the report says of it, on scripted runs whose right answer is known."""

import json
import math
import re

import pytest
import yaml

import analysis
from analysis.errors import SweepStopped
from analysis.findings import Findings
from analysis.findings.answer import basis
from analysis.findings.recommendation import recommendations
from analysis.findings.sizes import how_big
from sweeps.cli import main
from sweeps.search import pilots
from sweeps.space import load_space

SIZES = {"choice": [8, 16, 32, 64, 128]}
SCREENED = {
    "envs": [{"id": "repeat_previous", "args": {"delay": 3}}],
    "archs": {
        "none": {},
        "lstm": {"size": SIZES},
        "gru": {"size": SIZES},
        "gtrxl": {"size": SIZES, "memory_length": {"choice": [2, 4, 8, 16, 32]}, "num_heads": {"choice": [1, 2]}},
    },
    "steps": 256,
    "screen": {"confirm": 2},
    "search": {"repeats": 5, "trials": 2},
    "test": {"seeds": 1},
}


def needs(spec):
    """An LSTM needs 64 units, and GTrXL 16 and a window of 8. A GRU never gets far."""
    options = {"size": 64, "memory_length": 16} | spec.config.core_options
    scores = {
        "none": -0.5,
        "gru": 0.1,
        "lstm": 0.97 if options["size"] >= 64 else 0.61,
        "gtrxl": 0.99 - 0.5 * (options["size"] < 16) - 0.8 * (options["memory_length"] < 8),
    }
    return scores[spec.config.core] + spec.seed % 7 / 1000


@pytest.fixture
def bench(bench):
    bench.script = needs
    return bench


def test_it_finds_each_cores_smallest_shape_and_confirms_it_on_fresh_seeds(bench, capsys):
    bench.run(bench.space(**SCREENED))
    results = analysis.load(bench.root / "out")
    assert {arch: info.shape for (arch, _), info in results.cells.items()} == {
        "none": {},
        "lstm": {"size": 64},
        "gtrxl": {"size": 16, "memory_length": 8, "num_heads": 1},
        "gtrxl (larger)": {"size": 32, "memory_length": 32, "num_heads": 2},
    }
    screen, fresh = (results.runs[(results.runs.phase == "screen") == is_screen] for is_screen in (True, False))
    assert not set(screen.seed) & set(fresh.seed) and set(results.seeds.phase) == {"test"}
    assert screen.query("arch == 'gru'").draw.map(json.loads).str["size"].min() == 32  # none below a hopeless one

    sizes = results.table("sizes").set_index(["arch", "key", "value"]).sort_index()
    assert sizes.enough["lstm", "size"].to_dict() == {32: False, 64: True}
    assert sizes.enough["gtrxl", "memory_length"].to_dict() == {4: False, 8: True, 32: True}
    assert sizes.loc["lstm", "size", 32][["n", "mean", "confirmed"]].tolist() == [2, pytest.approx(0.61, abs=0.01), 0]
    findings = Findings(results)
    of_gtrxl, of_lstm, of_gru = how_big(findings, findings.sizes[0])
    assert "a size of 16 (a window of 8, 1 head, training sequences of 8) is enough" in of_gtrxl
    assert "with a window of 4 it scores 0.19" in of_gtrxl and of_gru.startswith("No gru that was tried is enough")
    assert "(confirmed in 5 runs). One step smaller, with a size of 32 it scores 0.61" in of_lstm

    (advice,) = recommendations(findings)
    assert "with size=" in advice.reason and findings.pairs.shape_a.str.contains("size=").all()
    assert main(["best", str(bench.root / "out")]) == 0
    assert capsys.readouterr().out.startswith(f"# On repeat_previous, use {advice.arch}")
    best = load_space(bench.root / "out/best.yaml", probe=bench.probe)
    config = next(cell for cell in best.cells if cell.arch == advice.arch.split()[0]).resolved({})
    assert advice.config.items() <= (config["train"] | config["core_options"]).items() and not best.screen


def test_neither_kills_nor_the_number_of_cpus_change_it(bench):
    space = bench.space(**SCREENED)
    bench.run(space, out="whole", cpus=1)
    for launch in range(100):
        bench.run(space, cpus=3, order=launch, events=25)
        if bench.missing is not None:
            break
    assert launch > 5 and bench.results() == bench.results("whole")


@pytest.fixture
def timed(bench):
    """An iteration of 8,192 steps takes a second."""

    def run(minutes, learns_in, **keys):
        space = {key: value for key, value in SCREENED.items() if key != "steps"}
        space |= {"name": "timed", "preset": None, "minutes": minutes, "search": {"repeats": "auto", "trials": "auto"}}
        space["train"] = {"lr": {"loguniform": [1e-4, 1e-2]}, "num_envs": 128}
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(bench.trainer, "learns_in", learns_in)
            bench.run(load_space(space | keys, probe=bench.probe))
        return analysis.load(bench.root / "out")

    return run


def test_with_time_to_spare_the_steps_follow_from_where_the_curves_level_off(bench, timed):
    results = timed(15, learns_in=2)
    (steps,) = {info.steps for info in results.cells.values()}
    assert steps == pytest.approx(3 * 2 * 8192, rel=0.05) and {info.trials for info in results.cells.values()} == {2}
    assert main(["best", str(bench.root / "out")]) == 0
    assert yaml.safe_load((bench.root / "out/best.yaml").read_text())["envs"][0]["steps"] == steps


def test_short_of_time_searches_are_given_up_before_rounds(bench, timed):
    bench.script = lambda spec: needs(spec) - 0.2
    results = timed(6, learns_in=None)
    assert {info.trials for info in results.cells.values()} == {0}
    assert min(map(len, results.samples.values())) == max(map(len, results.samples.values())) >= pilots.FEWEST_ROUNDS
    assert bench.clock <= 6 * 60


@pytest.mark.parametrize(("minutes", "is_cut_short"), [(1, True), (3, False)])
def test_the_answer_says_when_the_deadline_left_sizes_untried(timed, minutes, is_cut_short):
    results = timed(minutes, learns_in=2, steps=8192 * 6)
    smallest = {"size": 16, "memory_length": 8, "num_heads": 1}
    assert (results.cells["gtrxl", "repeat_previous"].shape != smallest) == is_cut_short
    assert ("ended the screening early on repeat_previous" in basis(Findings(results))) == is_cut_short


def test_a_level_that_needs_no_memory_is_no_reason_to_stop():
    flat = pilots.Pilot(0.5, [(1000 * n, 0.5) for n in range(1, 33)])
    rising = pilots.Pilot(0.7, [(1000 * n, 0.7 * n / 32) for n in range(1, 33)])
    level = pilots.Pilot(0.8, [(1000 * n, 0.8 * min(n / 11, 1)) for n in range(1, 33)])

    def wanted(*cores):
        return pilots.wanted_steps(cores, least_of_use=0.6, top=1, margin=0.05)

    assert wanted(flat) == wanted(flat, rising) == math.inf
    assert (wanted(level), wanted(level, rising)) == (3 * 12_000, 2 * 3 * 12_000)


def test_a_core_that_cannot_train_stops_it_and_is_tried_again(bench):
    bench.script = lambda spec: 1 / (spec.arch != "gru") * needs(spec)
    with pytest.raises(SweepStopped, match=r"gru cannot train on repeat_previous\. ZeroDivisionError"):
        bench.run(bench.space(**SCREENED))
    bench.script = needs
    bench.run(bench.space(**SCREENED))
    assert bench.missing == ()


def test_a_core_that_one_environment_needs_is_confirmed_on_all(bench):
    bench.script = lambda spec: 1 if (spec.arch, spec.env) == ("gru", "tmaze") else needs(spec) - (spec.env == "tmaze")
    keys = SCREENED | {"screen": {"confirm": 1}, "search": {"repeats": 2, "trials": 2}}
    bench.run(bench.space(**keys))
    bench.run(bench.space(**keys | {"envs": [*SCREENED["envs"], "tmaze"]}))
    assert {run.spec.arch for _, run in bench.started if run.spec.env != "tmaze"} == {"gru"}
    results = analysis.load(bench.root / "out")
    assert results.shared_envs == ["repeat_previous", "tmaze"] and len(results.scored_archs) == 3
    assert "gru" in results.scored_archs and len(results.table("aggregate")) == 3 * 4
    assert len(results.figure("sizes_size").axes) == 2


def test_a_core_that_was_left_out_is_not_enough_for_want_of_rivals(bench):
    bench.run(bench.space(**SCREENED | {"archs": {"gtrxl": {}, "gru": {}}, "screen": {"confirm": 1}}))
    sizes = analysis.load(bench.root / "out").table("sizes")
    assert sizes.groupby("arch").enough.any().to_dict() == {"gru": False, "gtrxl": True}


def test_the_answer_says_when_the_scores_cannot_choose(bench):
    bench.script = lambda spec: 0.95 + (spec.seed + len(spec.arch)) % 5 / 100
    bench.run(bench.space(**SCREENED | {"archs": {name: {"size": SIZES} for name in ("gru", "lstm")}}))
    (reason,) = analysis.load(bench.root / "out").table("recommendation").reason
    assert re.search(r"The scores do not show which of (gru and lstm|lstm and gru) is better\.", reason)


def test_a_small_shape_that_is_surely_but_only_slightly_worse_is_recommended(bench, monkeypatch):
    monkeypatch.setattr(bench.trainer, "params", property(lambda run: run.spec.config.core_options["size"]))
    bench.script = lambda spec: 0.96 + 0.03 * (spec.config.core_options["size"] > 8) + spec.seed % 7 / 1000
    bench.run(bench.space(**SCREENED | {"archs": {"gru": {"size": {"choice": [8, 16]}}}}))
    results = analysis.load(bench.root / "out")
    assert set(results.table("pairs").verdict) == {"better"}
    assert results.table("recommendation")[["arch", "size"]].to_numpy().tolist() == [["gru", 8]]
