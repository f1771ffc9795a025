"""A few sentences made from the data."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from analysis import speed, tables, text
from analysis.reporting.cautions import cautions
from analysis.reporting.findings import Findings
from analysis.reporting.page import Block, Bullets, Paragraph

MOST_ENVS = 12


def blocks(findings: Findings) -> Iterator[Block]:
    results = findings.results
    if quick := [store for store, meta in results.meta.items() if meta.get("quick")]:
        smoke = f"{text.listing(quick)} is a smoke run (--quick): it shows that the space runs, not what is better."
        yield Bullets([smoke], caution=True)
    if findings.envs:
        yield from map(Paragraph, _overall(findings))
        sentences = [_on_env(findings, env) for env in findings.envs[:MOST_ENVS]]
        if more := findings.envs[MOST_ENVS:]:
            sentences.append(f"For {text.counted(len(more), 'more environment')}, see the scores below.")
        yield Bullets(sentences)
    elif results.cells or results.throughput.empty:
        yield Paragraph("No test run has a score yet, so there is nothing to compare.")
    yield Bullets(list(_speeds(findings)))
    if findings.pairs.p_value.notna().any():
        what = "the configurations that this search found" if len(findings.winners) else "these configurations"
        yield Paragraph(
            f"Verdicts compare {what}, at this budget, and not the architectures at their best. "
            "Where the data cannot tell two apart, they may still differ."
        )
    yield Bullets(list(cautions(findings)), caution=True)


def _overall(findings: Findings) -> Iterator[str]:
    envs, tasks = tables.shared_tasks(findings.results)
    if len(envs) > 1 and len(tasks) > 1:
        means = {arch: sum(task.mean() for task in own) / len(own) for arch, own in tasks.items()}
        best, *rest = sorted(means, key=lambda arch: -means[arch])
        tested = findings.pairs[(findings.pairs.env == tables.ALL) & findings.pairs.p_value.notna()]
        yield (
            f"Across {len(envs)} environments, {_name(findings, best)} has the highest mean normalised score, "
            f"{text.score(means[best], 2)}. "
            + _standing(findings, best, {arch: text.score(means[arch], 2) for arch in rest}, tested, tables.ALL)
        ).strip()


def _on_env(findings: Findings, env: str) -> str:
    scored = findings.scores[(findings.scores.env == env) & (findings.scores.n > 0)]
    best, *rest = scored.sort_values("mean", ascending=False, kind="stable").itertuples()
    places = findings.places(env)
    score = text.score(best.mean, places)
    if pd.notna(best.low):
        score += f" (95% interval {text.score(best.low, places)} to {text.score(best.high, places)})"
    sentences = [f"On {env}, {_name(findings, best.arch)} {'has the highest mean,' if rest else 'scores'} {score}."]
    if rest:
        tested = findings.pairs[(findings.pairs.env == env) & findings.pairs.p_value.notna()]
        gaps = {other.arch: f"which scores {text.score(best.mean - other.mean, places)} less" for other in rest}
        sentences += [
            _standing(findings, best.arch, gaps, tested, env),
            _cost(best, rest[0], _name(findings, rest[0].arch)),
        ]
        others = tested[(tested.arch_a != best.arch) & (tested.arch_b != best.arch) & (tested.verdict != "unclear")]
        if 0 < len(others) <= 2:
            sentences.append(f"Also, {text.listing(_win(findings, pair, places) for pair in others.itertuples())}.")
    if mark := findings.floor_mark(env):
        sentences.append(f"Here {mark}.")
    return " ".join(filter(None, sentences))


def _standing(findings: Findings, best: str, others: dict[str, str], tested: pd.DataFrame, env: str) -> str:
    rivals = {*tested.arch_a[tested.arch_b == best], *tested.arch_b[tested.arch_a == best]}
    groups: dict[str, list[str]] = {"better": [], "unclear": [], "untested": []}
    for arch, detail in others.items():
        groups[findings.verdicts[best, arch, env] if arch in rivals else "untested"].append(
            f"{_name(findings, arch)} ({detail})"
        )
    if len(groups["untested"]) > 1 and rivals:
        groups["untested"] = [text.counted(len(groups["untested"]), "other")]
    openings = ("It is better than", "The data cannot tell it from", "No verdict was made against")
    pieces = zip(openings, groups.values(), strict=True)
    return " ".join(f"{opening} {text.listing(names, most=3)}." for opening, names in pieces if names)


def _name(findings: Findings, arch: str) -> str:
    """A bare `better than none` would be misread."""
    memoryless = any(info.memoryless for (name, _), info in findings.results.cells.items() if name == arch)
    return f'the memoryless "{arch}"' if memoryless else arch


def _win(findings: Findings, pair: Any, places: int) -> str:
    winner, loser = (pair.arch_a, pair.arch_b) if pair.verdict == "better" else (pair.arch_b, pair.arch_a)
    gap = text.score(abs(pair.difference), places)
    return f"{_name(findings, winner)} is better than {_name(findings, loser)} by {gap}"


def _cost(best: Any, second: Any, name: str) -> str:
    ratios = [
        f"{text.ratio(mine / theirs)} the {what}"
        for what, mine, theirs in (
            ("parameters", best.params, second.params),
            ("training time", best.seconds, second.seconds),
        )
        if pd.notna(mine) and pd.notna(theirs) and theirs > 0
    ]
    return f"It takes {' and '.join(ratios)} of {name}." if ratios else ""


def _speeds(findings: Findings) -> Iterator[str]:
    measured = speed.points(findings.results)
    for (setup, env), points in speed.ours(measured).groupby(["setup", "env"], sort=False):
        fastest = points.sort_values("steps_per_second", ascending=False).drop_duplicates("arch")
        rates = [f"{point.steps_per_second:,.0f} for {point.arch}" for point in fastest.itertuples()]
        yield f"Highest training steps per second on {env} with {setup}: {text.listing(rates, most=6)}."
    closest = speed.against_peers(measured).drop_duplicates(["env", "arch", "setup", "grid"])
    for engine, points in closest.groupby("engine", sort=False):
        ratios = " to ".join(dict.fromkeys(map(text.ratio, (points.ratio.min(), points.ratio.max()))))
        yield f"The {engine} engine trains at {ratios} the speed of the fastest peer measured on the same workload."
