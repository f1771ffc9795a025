"""Diagnoses, their remedies and the report's words, on curves whose shapes are known."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest

import analysis
from analysis import tables
from analysis.diagnosis import Curve, is_still_improving
from analysis.findings import Findings
from analysis.findings.answer import need_for_memory
from analysis.findings.recommendation import recommendations
from analysis.findings.remedies import remedy
from analysis.reporting import write_report
from analysis.scale import ScoreRange
from analysis.store import writing
from sweeps.space import load_space

pytestmark = pytest.mark.usefixtures("one_probe")

TIME = np.arange(1, 81) / 80
SHAPES = {
    "flat": 0.25 + 0 * TIME,
    "solved": 0.25 + 0.72 * np.minimum(4 * TIME, 1),
    "plateau": 0.25 + 0.35 * np.minimum(4 * TIME, 1),
    "low": 0.25 + 0.15 * np.minimum(4 * TIME, 1),
    "rising": 0.25 + 0.5 * TIME,
    "falling": 0.25 + 0.7 * np.interp(TIME, [0, 0.3, 0.6, 0.8], [0, 1, 1, 0.2]),
}
SPACE = {"name": "made_up", "envs": [{"id": "tmaze"}], "archs": {"lstm": {}}}
HEALTHY = {"entropy": 1.0, "value_loss": 0.1, "explained_variance": 0.8, "approx_kl": 0.01, "grad_norm": 0.3}


def write(folder, made_up, shapes, scale=1, declared=True, random=True, **diagnostics):
    rng = np.random.default_rng(0)
    with writing(folder) as store:
        store.set_meta(name="made_up", space=SPACE, space_folder=None, plans=[], code={}, quick=False)
        for position, (arch, shape) in enumerate(shapes.items()):
            facts = {"arch_family": arch, "env_family": "tmaze", "steps": 8000, "test_seeds": 5}
            facts |= {"memoryless": arch == "none", "is_ceiling": arch == "ceiling"}
            facts["score_range"] = (0, scale) if declared else None
            facts["random"] = {"mean": 0.25 * scale, "deviation": 0.2 * scale, "episodes": 400} if random else None
            store.put("cells", [made_up.cell_row(arch, "tmaze", position, facts)])
            for seed in range(5):
                returns = scale * (SHAPES[shape] + rng.normal(0, 0.02, len(TIME)))
                run = {"run_id": f"{arch}{seed}", "arch": arch, "env": "tmaze", "phase": "test", "trial": 0}
                run |= {"seed": seed, "status": "done", "score": returns[-1], "steps": 8000, "seconds": 9 + seed}
                run["config"] = {"engine": "fused", "train": {"lr": 3e-3, "entropy_coeff": 0.01}}
                store.put("runs", [run])
                points = {"run_id": run["run_id"], "steps": range(100, 8001, 100), "return_mean": returns}
                store.put("curves", pd.DataFrame(points | HEALTHY | diagnostics).to_dict("records"))
    return analysis.load(folder)


@pytest.mark.parametrize("how", [{}, {"scale": 900, "declared": False}, {"scale": 1e-3, "random": False}])
def test_each_shape_gets_its_diagnosis(out, made_up, how):
    shapes = {"none": "plateau", **{shape: shape for shape in SHAPES}}
    assert tables.scores(write(out, made_up, shapes, **how)).set_index("arch").diagnosis.to_dict() == {
        "none": "",
        "flat": "not_learning below_floor",
        "solved": "",
        "plateau": "",
        "low": "below_floor",
        "rising": "still_improving",
        "falling": "collapsed below_floor",
    }


@pytest.mark.parametrize("declared", [True, False])
def test_where_nothing_learned_there_is_no_leader(out, made_up, declared):
    findings = Findings(write(out, made_up, {"none": "flat", "lstm": "flat", "gru": "flat"}, declared=declared))
    assert list(findings.scores.diagnosis) == ["not_learning"] * 3
    (found,) = recommendations(findings)
    assert found.arch is None and "Nothing learned" in found.reason
    assert "needs memory" not in need_for_memory(findings, "tmaze")


def test_a_floor_at_chance_is_healthy_beside_a_core_that_learns_and_the_ceiling_is_no_contender(out, made_up):
    results = write(out, made_up, {"none": "flat", "lstm": "plateau", "ceiling": "solved"})
    findings = Findings(results)
    scores = findings.scores.set_index("arch")
    assert dict(scores.diagnosis) == {"none": "", "lstm": ""} and "ceiling" not in set(findings.pairs.arch_a)
    assert list(scores.random) == [0.25] * 2 and list(scores.ceiling) == pytest.approx([0.97] * 2, abs=0.03)
    share = (scores["mean"]["lstm"] - scores["mean"]["none"]) / (scores.ceiling["lstm"] - scores["mean"]["none"])
    assert f"closed by memory is {share:.0%} for lstm." in need_for_memory(findings, "tmaze") and 0.4 < share < 0.6
    # Student's interval of 9, 10, 11, 12 and 13 seconds.
    assert (scores.seconds_low["lstm"], scores.seconds_high["lstm"]) == pytest.approx((9.0368, 12.9632), abs=1e-4)


def test_a_verdict_names_a_diagnosis_in_the_same_sentence_and_the_report_explains_it(out, made_up):
    write(out, made_up, {"gru": "solved", "lstm": "rising", "ceiling": "solved"})
    page = write_report(out).with_name("report.md").read_text()
    (verdict,) = re.findall(r"It is better than lstm.*?(?=\. )", page)
    assert verdict.endswith(", but lstm was still improving")
    assert "--set steps=32000" in page and (out / "report/figures/diagnostics_tmaze.png").exists()


@pytest.mark.parametrize(
    ("diagnostics", "cause", "change"),
    [
        ({"value_loss": 5e4}, "far from unit scale", "preset=auto"),
        ({"approx_kl": 0.3}, "too large", "archs.lstm.train.lr=0.001"),
        ({"approx_kl": 1e-5}, "hardly moved", "archs.lstm.train.lr=0.009"),
        ({"entropy": np.exp(-9 * TIME)}, "stopped exploring", "archs.lstm.train.entropy_coeff=0.03"),
        ({"explained_variance": 0.02}, "explained variance is 2%", "steps=32000"),
        ({"return_mean": 0.0}, "same return", "steps=32000"),
        ({"return_mean": np.where(TIME < 1, np.nan, 0.25)}, "No diagnostic shows a fault", "steps=32000"),
        (dict.fromkeys(HEALTHY), "No diagnostic shows a fault", "steps=32000"),
    ],
)
@pytest.mark.usefixtures("one_probe")
def test_a_cause_is_read_from_the_diagnostics_and_its_command_can_be_pasted(out, made_up, diagnostics, cause, change):
    folder = out / "it's here"
    found = remedy(write(folder, made_up, {"lstm": "flat"}, **diagnostics), ("lstm", "tmaze"), "not_learning")
    assert cause in found.cause
    assert shlex.split(found.command)[2:] == ["--space", str(folder), "--out", f"{folder}-2", "--set", change]
    assert [cell.arch for cell in load_space(folder, [change]).cells] == ["lstm"]


@pytest.mark.parametrize(("score", "expected"), [(0.9, True), (0.96, False)])
def test_a_score_near_the_top_has_no_room_to_improve(score, expected):
    rising = Curve(np.linspace(0.2, 0.9, 8), error=0.01, start=0.2)
    assert is_still_improving([rising], score, ScoreRange(0, 1, declared=True)) is expected
