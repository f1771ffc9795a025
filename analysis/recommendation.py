"""For each environment, the cheapest architecture and size that is as good as the best, and the reason."""

import json
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, Literal

import pandas as pd

from analysis import text
from analysis.findings import Findings
from analysis.pairs import difference

Standing = Literal["better", "equivalent", "solved", "unclear", "untested"]

COSTS = {"flops_per_step": "FLOPs", "params": "parameters", "seconds": "training time"}  # the first known one decides


@dataclass(frozen=True)
class Recommendation:
    env: str
    arch: str | None  # None where nothing learned
    config: dict[str, Any]
    reason: str
    cost: str = ""
    rivals: tuple[str, ...] = ()  # the others, the highest mean first


def recommendations(findings: Findings) -> list[Recommendation]:
    return [_recommend(findings, env) for env in findings.envs]


def as_table(found: list[Recommendation]) -> pd.DataFrame:
    rows = [(each.env, each.arch, json.dumps(each.config), each.reason) for each in found]
    return pd.DataFrame(rows, columns=["env", "arch", "config", "reason"])


def _recommend(findings: Findings, env: str) -> Recommendation:
    if findings.nothing_learned(env):
        return Recommendation(env, None, {}, "Nothing learned: no architecture did better than chance.")
    scored = findings.scores[(findings.scores.env == env) & (findings.scores.n > 0)]
    ranked = scored.sort_values("mean", ascending=False, kind="stable")
    best = ranked.arch.iloc[0]
    as_good = ranked[[arch == best or _likeness(findings, arch, best, env) is not None for arch in ranked.arch]]
    cost = next((column for column in COSTS if as_good[column].notna().all()), None)
    arch = as_good.sort_values(cost, kind="stable").arch.iloc[0] if cost else best
    rivals = tuple(ranked.arch[ranked.arch != arch])
    sentences = [_against(findings, arch, rivals, env), _pace(findings, arch, rivals, env)]
    if cost and len(as_good) > 1:
        sentences.insert(1, f"Of those as good as the best, it takes the least in {COSTS[cost]}.")
    reason = " ".join(filter(None, sentences))
    return Recommendation(env, arch, _config(findings, arch, env), reason, _cost(findings, arch, rivals, env), rivals)


def _likeness(findings: Findings, arch: str, other: str, env: str) -> Standing | None:
    """Why `arch` is as good as `other`, if it is.

    Equivalence takes dozens of searches where all solve the task, since a rare failure could hide among fewer.
    """
    results, found = findings.results, difference(findings.results, arch, other, env)
    if found.is_within(results.margin):
        return "equivalent"
    span = results.ranges[env]
    solves = all(len(scores) > 1 and span.solves(scores.mean()) for scores, _ in (found.a, found.b))
    return "solved" if span.declared and solves and abs(found.gap) <= results.margin else None


def _against(findings: Findings, arch: str, rivals: tuple[str, ...], env: str) -> str:
    groups: dict[Standing, list[str]] = defaultdict(list)
    for rival in rivals:
        verdict = findings.verdicts.get((arch, rival, env), "untested")
        groups[_likeness(findings, arch, rival, env) or ("unclear" if verdict == "worse" else verdict)].append(rival)
    margin = text.percent(findings.results.margin)
    wordings: dict[Standing, str] = {
        "equivalent": f"It is equivalent to {{}}, within {margin} of the score range",
        "solved": "It solves the task, like {}",
        "unclear": "The data cannot tell it from {}",
        "better": "It is better than {}",
        "untested": "No verdict was made against {}",
    }
    sentences = []
    for standing in groups:  # in the order of their closest rivals
        names = [findings.name(rival) for rival in groups[standing]]
        if standing not in ("equivalent", "solved"):
            names[0] += f" ({_lead(findings, arch, groups[standing][0], env)})"
        sentences.append(wordings[standing].format(text.listing(names, most=3)))
    sentences = sentences or ["It is the only architecture with a score"]
    sentences[0] += findings.doubts([arch, *rivals[:1]], [env])
    return " ".join(f"{sentence}." for sentence in sentences)


def _lead(findings: Findings, arch: str, rival: str, env: str) -> str:
    found, places = difference(findings.results, arch, rival, env), findings.places(env)
    low, high = found.interval()
    ends = f", 95% interval {text.score(low, places)} to {text.score(high, places)}" if pd.notna(low) else ""
    return f"lead {text.score(found.value, places)}{ends}"


def _pace(findings: Findings, arch: str, rivals: tuple[str, ...], env: str) -> str:
    """Where the scores do not tell the closest rival from it, the areas under their curves may."""
    if not rivals or findings.verdicts.get((arch, rivals[0], env)) == "better":
        return ""
    verdict = findings.auc_verdicts.get((arch, rivals[0], env), "unclear")
    if verdict == "unclear":
        return ""
    own, theirs = (findings.cells[name, env].steps_to_solve for name in (arch, rivals[0]))
    known = pd.notna(own) and pd.notna(theirs)
    steps = f", and solves the task in {text.number(own, 0)} steps against {text.number(theirs, 0)}" if known else ""
    return f"It learns {'faster' if verdict == 'better' else 'more slowly'} than {findings.name(rivals[0])}{steps}."


def _cost(findings: Findings, arch: str, rivals: tuple[str, ...], env: str) -> str:
    own, sentences = findings.cells[arch, env], []
    if pd.notna(own.seconds):
        sentences.append(f"A run trains in {text.number(own.seconds)} s.")
    for rival in rivals[:1]:
        costs = {name: (getattr(own, key), getattr(findings.cells[rival, env], key)) for key, name in COSTS.items()}
        known = {name: (a, b) for name, (a, b) in costs.items() if pd.notna(a) and pd.notna(b) and b > 0}
        if ratios := [f"{text.ratio(a / b)} the {name}" for name, (a, b) in known.items()]:
            sentences.append(f"It takes {text.listing(ratios)} of {findings.name(rival)}.")
    return " ".join(sentences)


def _config(findings: Findings, arch: str, env: str) -> dict[str, Any]:
    """That of the smallest winner whose own test score lies within the margin of the cell's mean, or above it."""
    results = findings.results
    runs = results.seeds[(results.seeds.arch == arch) & (results.seeds.env == env)]
    by_search = runs.groupby("repeat").agg({"score": "mean", "params": "max", "config": "first", "draw": "first"})
    good = by_search[by_search.score >= by_search.score.mean() - results.margin * results.ranges[env].width]
    chosen = good.sort_values(["params", "score"], ascending=[True, False], kind="stable").iloc[0]
    options = json.loads(chosen.config).get("core_options", {})
    size = {"size": options["size"]} if "size" in options else {}
    return size | results.cells[arch, env].arch_grid | json.loads(chosen.draw)
