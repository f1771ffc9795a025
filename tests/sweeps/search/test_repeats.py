"""Independent searches and finalists, through the real store and scheduler with scripted trainers."""

import json
from collections import Counter

import pytest
import yaml

import analysis
from analysis import tables
from analysis.errors import InputError
from sweeps.cli import main
from sweeps.engines.protocol import Diverged

ONE_ARCH = {"m": {"core": "none"}}
PROTOCOL = ("search.repeats=3", "search.trials=4", "search.finalists=2")


def test_searches_share_no_seed_and_no_draw(bench):
    space = bench.space(*PROTOCOL, archs=ONE_ARCH | {"fixed": {"core": "none", "train": {"lr": 0.01}}})
    bench.run(space)
    runs = bench.rows("SELECT repeat, phase, trial, seed, draw FROM runs WHERE arch = 'm'")
    assert Counter((repeat, phase) for repeat, phase, *_ in runs) == {
        (repeat, phase): count for repeat in range(3) for phase, count in (("search", 4 + 2 * 2), ("test", 2))
    }
    assert len({seed for *_, seed, _ in runs}) == 3 * (4 + 2 + 2)  # a search's finalists share their two seeds
    assert len({draw for *_, draw in runs}) == 3 * 4
    groups = bench.rows("SELECT repeat, seed FROM runs WHERE arch = 'fixed'")
    assert sorted(groups) == sorted((repeat, seed) for repeat, phase, _, seed, _ in runs if phase == "test")
    assert space.runs == len(runs) + len(groups)


def test_kills_in_every_phase_change_nothing(bench):
    space = bench.space(*PROTOCOL, "search.prune={grace_steps: 512, every_steps: 256}")
    bench.run(space, "alone", cpus=1)
    killed_in = set()
    for launch in range(200):
        plans = bench.run(space, "killed", cpus=1 + launch % 3, order=launch, events=19)
        finalist_seeds = {seed for plan in plans for seed in plan.finalist_seeds}
        unfinished = bench.rows("SELECT phase, seed FROM runs WHERE status = 'running'", "killed")
        killed_in |= {"finalist" if seed in finalist_seeds else phase for phase, seed in unfinished}
        if not any(plan.runs_left for plan in plans):
            break
    assert killed_in == {"search", "finalist", "test"}
    assert bench.results("alone") == bench.results("killed")


@pytest.mark.parametrize("again", [0.1, Diverged("Too hot.")])
def test_a_lucky_trial_loses_its_final(bench, again):
    seen = set()

    def script(spec):
        is_first = spec.trial not in seen
        seen.add(spec.trial)
        if spec.trial == 1 and not is_first and isinstance(again, Diverged):
            raise again
        return [0.5, 0.9 if is_first else again, 0.7, 0.6][spec.trial]

    bench.script = script
    bench.run(bench.space("search.trials=4", "search.finalists=2", archs=ONE_ARCH), cpus=1)
    assert Counter(bench.rows("SELECT phase, trial FROM runs")) == {
        **{("search", trial): count for trial, count in enumerate([1, 3, 3, 1])},
        ("test", 2): 2,
    }


def test_more_searches_and_trials_give_the_runs_of_a_fresh_sweep(bench):
    bench.script = lambda spec: spec.trial / 10
    bench.run(bench.space("search.trials=2", "search.finalists=2"), "grown")
    bench.run(bench.space(*PROTOCOL), "grown")
    bench.run(bench.space(*PROTOCOL), "fresh")
    assert bench.results("grown") == bench.results("fresh")
    assert bench.rows("SELECT COUNT(*) FROM runs WHERE superseded", "grown") == [(2 * (2 * 2 + 2),)]
    assert "search.repeats went from 1 to 3" in bench.rows("SELECT notes FROM launches", "grown")[1][0]
    for change, words in (("repeats=2", "search.repeats: 2 is fewer"), ("finalists=3", "search.finalists: was 2")):
        with pytest.raises(InputError, match=words):
            bench.run(bench.space(*PROTOCOL, f"search.{change}"), "grown")


def test_status_best_and_the_tables_see_every_search(bench, capsys):
    bench.run(bench.space(*PROTOCOL, archs=ONE_ARCH))
    out = bench.root / "out"
    assert main(["status", str(out)]) == 0
    assert {"finished.", "12/12", "6/6"} <= set(capsys.readouterr().out.split())
    assert main(["best", str(out)]) == 0
    best = yaml.safe_load(capsys.readouterr().out)
    (draw, _), *_ = bench.rows(
        "SELECT draw, AVG(score) AS mean FROM runs WHERE phase = 'search' GROUP BY repeat, trial "
        "HAVING COUNT(*) = 3 ORDER BY mean DESC"
    )
    assert best["archs"]["m"]["envs"]["repeat_previous"]["train"] == json.loads(draw) and best["test"]["seeds"] == 6
    assert tables.scores(analysis.load(out))[["searches", "n", "missing"]].to_numpy().tolist() == [[3, 6, 0]]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("search.repeats=0", "search.repeats"),
        ("search.repeats=1M", "search.repeats.*more than the limit"),
        ("search.finalists=-1", "search.finalists"),
        ("test.margin=5", "test.margin"),
        ("archs.gru.label=mlp", "archs.gru.label.*for mlp too"),
        ("envs.0.label=[a, b]", "label.*one line"),
    ],
)
def test_bad_values_are_refused_by_their_key(bench, change, words):
    with pytest.raises(InputError, match=words):
        bench.space(change)


def test_labels_and_the_margin_change_no_run(bench):
    bench.run(bench.space("search.trials=2"))
    bench.run(bench.space("search.trials=2", "archs.gru.label=2.0", "envs.0.label=Cards", "test.margin=0.2"))
    results = analysis.load(bench.root / "out")
    info = results.cells["gru", "repeat_previous"]
    assert not bench.started and (info.arch_label, info.env_label, results.margin) == ("2.0", "Cards", 0.2)
