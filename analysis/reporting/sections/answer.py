"""A few sentences made from the data."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from analysis import speed, tables, text
from analysis.reporting.cautions import cautions
from analysis.reporting.findings import Findings
from analysis.reporting.need import need_for_memory
from analysis.reporting.page import Block, Bullets, Paragraph

MOST_ENVS = 12
_OPENINGS = {
    "better": "It is better than",
    "unclear": "The data cannot tell it from",
    "untested": "No verdict was made against",
}


def blocks(findings: Findings) -> Iterator[Block]:
    results = findings.results
    if quick := [store for store, meta in results.meta.items() if meta.get("quick")]:
        smoke = f"{text.listing(quick)} is a smoke run (--quick): it shows that the space runs, not what is better."
        yield Bullets([smoke], caution=True)
    if findings.envs:
        yield from map(Paragraph, _overall(findings))
        sentences = [" ".join(on_env(findings, env)) for env in findings.envs[:MOST_ENVS]]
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
    if len(envs) > 1 and len(tasks) > 1 and not all(map(findings.nothing_learned, envs)):
        means = {arch: sum(task.mean() for task in own) / len(own) for arch, own in tasks.items()}
        best, *rest = sorted(means, key=lambda arch: -means[arch])
        tested = findings.pairs[(findings.pairs.env == tables.ALL) & findings.pairs.p_value.notna()]
        yield (
            f"Across {len(envs)} environments, {_name(findings, best)} has the highest mean normalised score, "
            f"{text.score(means[best], 2)}. "
            + _standing(findings, best, {arch: text.score(means[arch], 2) for arch in rest}, tested, envs)
        ).strip()


def on_env(findings: Findings, env: str) -> list[str]:
    """The answer on one environment, a line for each thought."""
    if findings.nothing_learned(env):
        lines = [f"On {env}, nothing learned: no architecture did better than chance, so there is no leader."]
    else:
        lines = _ranking(findings, env)
    return list(filter(None, [*lines, need_for_memory(findings, env)]))


def _ranking(findings: Findings, env: str) -> list[str]:
    scored = findings.scores[(findings.scores.env == env) & (findings.scores.n > 0)]
    best, *rest = scored.sort_values("mean", ascending=False, kind="stable").itertuples()
    places = findings.places(env)
    score = text.score(best.mean, places)
    if pd.notna(best.low):
        score += f" (95% interval {text.score(best.low, places)} to {text.score(best.high, places)})"
    verb, doubt = ("has the highest mean,", "") if rest else ("scores", findings.doubts([best.arch], [env]))
    sentences = [f"On {env}, {_name(findings, best.arch)} {verb} {score}{doubt}."]
    if rest:
        tested = findings.pairs[(findings.pairs.env == env) & findings.pairs.p_value.notna()]
        gaps = {other.arch: f"which scores {text.score(best.mean - other.mean, places)} less" for other in rest}
        sentences += [
            _standing(findings, best.arch, gaps, tested, [env]),
            _cost(best, rest[0], _name(findings, rest[0].arch)),
        ]
        others = tested[(tested.arch_a != best.arch) & (tested.arch_b != best.arch) & (tested.verdict != "unclear")]
        if 0 < len(others) <= 2:
            wins = text.listing(_win(findings, pair, places) for pair in others.itertuples())
            doubt = findings.doubts(sorted({*others.arch_a, *others.arch_b}), [env])
            sentences.append(f"Also, {wins}{doubt}.")
    return sentences


def _standing(findings: Findings, best: str, others: dict[str, str], tested: pd.DataFrame, envs: list[str]) -> str:
    rivals = {*tested.arch_a[tested.arch_b == best], *tested.arch_b[tested.arch_a == best]}
    where, sentences = envs[0] if len(envs) == 1 else tables.ALL, []
    for verdict, opening in _OPENINGS.items():
        archs = [a for a in others if verdict == (findings.verdicts[best, a, where] if a in rivals else "untested")]
        names = [f"{_name(findings, arch)} ({others[arch]})" for arch in archs]
        if verdict == "untested" and len(archs) > 1 and rivals:
            names, archs = [text.counted(len(archs), "other")], []
        if names:
            sentences.append(f"{opening} {text.listing(names, most=3)}{findings.doubts([best, *archs], envs)}.")
    return " ".join(sentences)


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
            ("FLOPs", best.flops_per_step, second.flops_per_step),
            ("training time", best.seconds, second.seconds),
        )
        if pd.notna(mine) and pd.notna(theirs) and theirs > 0
    ]
    return f"It takes {text.listing(ratios)} of {name}." if ratios else ""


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
