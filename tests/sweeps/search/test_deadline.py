"""`minutes`, on a clock that the scripted runs move."""

import pytest

import analysis
from analysis import tables
from analysis.errors import InputError
from analysis.findings import Findings, answer
from analysis.findings.recommendation import recommendations
from sweeps import run_sweep
from sweeps.search.deadline import Deadline
from sweeps.search.options import LaunchOptions

ROUNDS = {"search": {"repeats": 8, "trials": 2}, "test": {"seeds": 1}}  # of 6 runs, each of 8 seconds
SEEDS = {"search": {"trials": 2}, "test": {"seeds": 12}}


def units(bench, out="out"):
    return tables.scores(analysis.load(bench.root / out)).n.tolist()


@pytest.mark.parametrize("cpus", [1, 3])
@pytest.mark.parametrize(("budget", "first", "further"), [(ROUNDS, 48, 48), (SEEDS, 48, 16)])
def test_a_deadline_leaves_whole_rounds_and_a_resume_ends_as_if_there_were_none(bench, cpus, budget, first, further):
    space, minutes = bench.space(**budget), 0.3 + 2.7 / cpus
    bench.run(space, cpus=cpus, minutes=minutes)
    seconds = 60 * minutes - Deadline.of(space, LaunchOptions()).report_seconds
    assert seconds - 1 <= bench.clock <= seconds + 1
    done, also_done = units(bench)
    assert done == also_done and 0 <= 1 + (cpus * seconds - first) // further - done <= cpus
    findings = Findings(analysis.load(bench.root / "out"))
    step = answer.next_steps(findings, recommendations(findings))[0]
    assert f"after {done} of" in step.why and step.command.endswith(f"out --minutes {minutes:g}")
    assert not list(answer.warnings(findings))

    bench.run(space, cpus=cpus, minutes=60)
    bench.run(space, out="unhurried")
    assert bench.results() == bench.results("unhurried")


def test_a_cell_that_is_added_later_hides_no_earlier_result(bench):
    bench.run(bench.space(**ROUNDS))
    bench.run(bench.space("archs.lstm.core=lstm", "minutes=1", **ROUNDS), cpus=1)
    assert units(bench) == [8, 8, 2]


def test_rounds_go_on_until_the_deadline_and_then_only_if_asked(bench):
    space = bench.space(minutes=5, search={"repeats": "auto", "trials": 2}, test={"seeds": 1})
    bench.run(space, events=300)  # killed, which is no look at the scores
    bench.run(space)
    done, also_done = units(bench)
    results = analysis.load(bench.root / "out")
    assert done == also_done > 12 and results.extensions == 0 and not tables.scores(results).missing.any()

    before = bench.results()
    bench.run(space)
    assert not bench.started and bench.results() == before and bench.missing == ()
    bench.run(space, minutes=2)
    assert units(bench) == [done + 4] * 2 and analysis.load(bench.root / "out").extensions == 1


def test_rounds_end_when_every_run_fails(bench):
    bench.script = lambda spec: 1 / 0
    bench.run(bench.space(minutes=5, search={"repeats": "auto", "trials": 1}))
    assert len(bench.missing) == 2 and len(bench.started) <= 2 * 9


def test_too_few_minutes_are_refused_with_the_least_that_would_do(bench):
    with pytest.raises(InputError, match=r"--minutes 0.1 is too short for one round .* about --minutes (\d|1.5)\.$"):
        run_sweep(bench.space(**ROUNDS), bench.root / "out", minutes=0.1)
    assert not (bench.root / "out").exists()
