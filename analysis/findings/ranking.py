"""Many architectures in order across environments, and how sure that order is: what `ranking.csv` holds."""

from collections.abc import Iterator
from itertools import combinations
from string import ascii_lowercase

import numpy as np
import pandas as pd

from analysis import tables
from analysis.findings import Findings
from analysis.results import ALL
from analysis.stats import aggregates

FEWEST_ARCHS = 4  # the verdicts between fewer can be read as they are
COSTS = ["params", "flops_per_step", "seconds"]
_COLUMNS = ["rank", "arch", "score", "low", "high", "best_rank", "worst_rank", "groups", *COSTS]


def ranking(findings: Findings) -> pd.DataFrame:
    """By mean normalised score. Empty unless every pair of many architectures was tested across environments.

    One search ranks nothing, since it found one configuration of each. The verdicts share one correction, so all the
    ranges of ranks hold together at its level.
    """
    envs, tasks = tables.shared_tasks(findings.results)
    tested = findings.pairs[(findings.pairs.env == ALL) & findings.pairs.p_value.notna()]
    is_full = len(tasks) >= FEWEST_ARCHS and len(tested) == len(list(combinations(tasks, 2)))
    if len(envs) < 2 or not is_full or findings.results.searched_once:
        return pd.DataFrame(columns=_COLUMNS)
    means = pd.Series({arch: float(aggregates.mean(own)) for arch, own in tasks.items()})
    archs = list(means.sort_values(ascending=False, kind="stable").index)
    beats = np.array([[findings.verdicts.get((a, b, ALL)) == "better" for b in archs] for a in archs])
    table = pd.DataFrame({"arch": archs, "score": means[archs].to_numpy()})
    table["rank"] = table.score.round(9).rank(method="min", ascending=False).astype(int)
    table[["low", "high"]] = [tables.estimate(findings.results, arch, "mean")[1:] for arch in archs]
    table["best_rank"], table["worst_rank"] = 1 + beats.sum(axis=0), len(archs) - beats.sum(axis=1)
    groups = {_group_name(index): group for index, group in enumerate(_groups(beats))}
    table["groups"] = [" ".join(name for name, group in groups.items() if row in group) for row in table.index]
    costs = findings.scores[findings.scores.env.isin(envs)].astype(dict.fromkeys(COSTS, float))
    return table.join(costs.groupby("arch")[COSTS].mean(skipna=False), on="arch")[_COLUMNS]


def _groups(beats: np.ndarray) -> Iterator[range]:
    """The longest runs of neighbours among which there is no verdict."""
    reached = 0
    for start in range(len(beats)):
        stop = max(stop for stop in range(start + 1, len(beats) + 1) if not beats[start:stop, start:stop].any())
        if stop > reached:
            reached = stop
            yield range(start, stop)


def _group_name(index: int) -> str:
    """a to z, then aa to zz."""
    rounds, letter = divmod(index, len(ascii_lowercase))
    return ascii_lowercase[letter] * (rounds + 1)


def possible_ranks(best: int, worst: int) -> str:
    return str(best) if best == worst else f"{best} to {worst}"
