import numpy as np
import pandas as pd
import pytest

import analysis
from analysis.findings import Findings
from analysis.findings.ranking import ranking
from analysis.reporting import write_report

NOISE = np.array([-0.04, -0.02, 0, 0.02, 0.04])
# A step of 0.03 is lost in the noise, and one of 0.06 is not.
LEVELS = {"low": 0.2, "middle": 0.87, "top": 0.9, "third": 0.84, "also low": 0.2}


def store(made_up, folder, levels=LEVELS, envs="xyz", **keywords):
    scores = {(arch, env): level + NOISE for arch, level in levels.items() for env in envs}
    return made_up.write_scores(folder, scores, **keywords)


def test_ranks_groups_and_costs(made_up, tmp_path):
    run = {(arch, env): {"machine": {"flops_per_step": 100 * len(arch)}} for arch in LEVELS for env in "xyz"}
    run["top", "x"] |= {"seconds": 40.0}
    report = write_report(store(made_up, tmp_path, run=run, info={("top", "x"): {"arch_label": "Top"}})).parent
    table = pd.read_csv(report / "ranking.csv")
    assert table[["rank", "arch", "best_rank", "worst_rank", "groups"]].to_numpy().tolist() == [
        [1, "top", 1, 2, "a"],
        [2, "middle", 1, 3, "a b"],
        [3, "third", 2, 3, "b"],
        [4, "low", 4, 5, "c"],
        [4, "also low", 4, 5, "c"],
    ]
    assert table.score.tolist() == pytest.approx([0.7 / 0.8, 0.67 / 0.8, 0.64 / 0.8, 0, 0])
    assert (table.flops_per_step[1], table.seconds[0], table.seconds[1]) == (600, 20, 10)
    means = pd.read_csv(report / "aggregate.csv").query("metric == 'mean'").set_index("arch").loc[table.arch]
    np.testing.assert_allclose(table[["low", "high"]], means[["low", "high"]])
    assert {"ranking.png", "ranking_cost.png"} <= {path.name for path in (report / "figures").iterdir()}


@pytest.mark.parametrize(
    "keywords",
    [{"envs": "x"}, {"levels": {"a": 0.1, "b": 0.5, "c": 0.9}}, {"meta": {"compare": [["top", "low"]]}}],
    ids=["one environment", "three architectures", "pairs left out"],
)
def test_there_is_no_ranking_without_a_full_field(made_up, tmp_path, keywords):
    assert ranking(Findings(analysis.load(store(made_up, tmp_path, **keywords)))).empty
