"""For each environment, the cheapest architecture and size that is as good as the best, and the reason."""

import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import pandas as pd

from analysis import tables, text
from analysis.cells import LARGER
from analysis.diagnosis import blind_cores
from analysis.findings import Findings
from analysis.results import Results
from analysis.tables.comparisons import difference

Standing = Literal["better", "equivalent", "solved", "close", "unclear", "untested"]

COSTS = {"flops_per_step": "FLOPs", "params": "parameters", "seconds": "training time"}  # the first known one decides
MOST_BLIND = 4  # in one reason; the caveats name them all
EQUAL_COSTS = 1.1  # up to this ratio, the score decides


@dataclass(frozen=True)
class Recommendation:
    env: str
    arch: str | None  # None where nothing learned
    config: dict[str, Any]
    reason: str
    cost: str = ""
    contenders: tuple[str, ...] = ()  # those that more runs could recommend in its place, the highest mean first


class Choice(NamedTuple):
    """One of a cell's winners."""

    config: dict[str, Any]
    costs: pd.Series


def recommendations(findings: Findings) -> list[Recommendation]:
    return [_recommend(findings, env) for env in findings.envs if env not in findings.results.rungs]


def as_table(found: list[Recommendation]) -> pd.DataFrame:
    rows = [(each.env, each.arch, json.dumps(each.config), each.reason) for each in found]
    return pd.DataFrame(rows, columns=["env", "arch", "config", "reason"])


def _recommend(findings: Findings, env: str) -> Recommendation:
    if findings.nothing_learned(env):
        return Recommendation(env, None, {}, "Nothing learned: no architecture did better than chance.")
    scored = findings.scores[(findings.scores.env == env) & (findings.scores.n > 0)]
    ranked = scored.sort_values(["mean", "diverged"], ascending=[False, True], kind="stable")
    best = ranked.arch.iloc[0]
    choices = {arch: _choose(findings, arch, env) for arch in ranked.arch}
    costs = pd.DataFrame({arch: choice.costs for arch, choice in choices.items()}).T
    losses = [(a, b) for (a, b, where), verdict in findings.verdicts.items() if (where, verdict) == (env, "worse")]
    # A screen seeks the smallest shape within the margin, and enough rounds would find any such shape slightly worse.
    beaten = {a for a, b in losses if not (findings.results.cells[a, env].shape and likeness(findings, a, b, env))}
    alike = [arch for arch in costs.index[1:] if arch not in beaten and likeness(findings, arch, best, env)]
    as_good = costs.loc[[best, *alike]]
    cost = next((column for column in COSTS if as_good[column].notna().all()), None)
    floor = findings.baselines[env].floor if findings.needs_no_memory(env) else None
    arch = floor or (_cheapest(as_good[cost]) if cost else best)
    rivals = tuple(ranked.arch[ranked.arch != arch])
    # One search supports a statement about the configuration that it chose, and none about its architecture.
    once = findings.results.searched_once
    named = {
        name: configured(findings, name, own.config if (name, env) in once else findings.results.cells[name, env].shape)
        for name, own in choices.items()
    }
    sentences = [_against(findings, arch, rivals, env, named), _pace(findings, arch, rivals, env, named)]
    if floor:
        sentences.insert(0, "No memory is needed at this budget: no core beats the memoryless floor.")
    elif cost and len(as_good) > 1:
        least = "the cheapest" if as_good[cost][arch] == as_good[cost].min() else "within 10% of the cheapest"
        sentences.insert(1, f"Among the architectures that are as good as the best, it is {least} in {COSTS[cost]}.")
    sentences.append("" if floor else _open_choice(findings, arch, rivals, env))
    sentences.append(_cut_short(findings.results, env))
    sentences += list(blind_cores(findings.results, env))[:MOST_BLIND]
    reason, price = " ".join(filter(None, sentences)), _cost(findings, costs.loc[[arch, *rivals[:1]]])
    contenders = [
        rival for rival in rivals if rival not in beaten and _contends(findings, costs.loc[[arch, rival]], env)
    ]
    return Recommendation(env, arch, choices[arch].config, reason, price, tuple(contenders))


def _open_choice(findings: Findings, arch: str, rivals: tuple[str, ...], env: str) -> str:
    """Another seed's screen may find other shapes, and then recommend any core that this one does not beat."""
    cells = findings.results.cells
    undecided = [rival for rival in rivals if findings.verdicts.get((arch, rival, env)) == "unclear"]
    cores = dict.fromkeys(name.replace(LARGER, "") for name in [arch, *undecided] if cells[name, env].shape)
    return f"The scores do not show which of {text.listing(cores)} is better." * (len(cores) > 1)


def _cut_short(results: Results, env: str) -> str:
    tests = results.seeds[results.seeds.env == env]
    cut = tests[tests.notes.str.contains("evaluation episodes were cut off", regex=False)]
    if cut.empty:
        return ""
    limit = json.loads(cut.config.iloc[0])["evaluation"]["max_episode_steps"]
    return f"Evaluation cut episodes short at {limit:,} steps in {len(cut)} of {len(tests)} test runs."


def _contends(findings: Findings, costs: pd.DataFrame, env: str) -> bool:
    """Whether more runs could put the second of these rows in the place of the first, which is recommended.

    It would have to prove better by more than the margin, or be cheaper and prove as good.
    """
    results, (arch, rival) = findings.results, costs.index
    if findings.verdicts.get((arch, rival, env)) != "unclear" or likeness(findings, arch, rival, env):
        return False
    if findings.too_few(arch, rival, env):
        return True
    known = costs.dropna(axis="columns")
    is_cheaper = results.cells[rival, env].memoryless or (not known.empty and _cheapest(known.iloc[:, 0]) == rival)
    found = difference(results, arch, rival, env)
    return found.welch_interval()[0] / found.width < (results.margin if is_cheaper else -results.margin)


def _cheapest(costs: pd.Series) -> Any:
    """The first of the cheapest, given in order of merit. Unknown costs are all equal."""
    return costs.index[~(costs > EQUAL_COSTS * costs.min())][0]


def likeness(findings: Findings, arch: str, other: str, env: str) -> Standing | None:
    """Why `arch` is as good as `other`, if it is.

    Equivalence takes dozens of searches, since a rare failure could hide among fewer.
    """
    results, found = findings.results, difference(findings.results, arch, other, env)
    if found.is_within(results.margin):
        return "equivalent"
    span = results.ranges[env]
    solves = found.units > 1 and span.solves(found.a.mean()) and span.solves(found.b.mean())
    if span.declared and solves and abs(found.gap) <= results.margin:
        return "solved"
    return "close" if found.is_close(results.margin) else None


def _against(findings: Findings, arch: str, rivals: tuple[str, ...], env: str, named: Mapping[str, str]) -> str:
    groups: dict[Standing, list[str]] = defaultdict(list)
    for rival in rivals:
        verdict = findings.verdicts.get((arch, rival, env), "untested")
        groups[verdict if verdict == "better" else likeness(findings, arch, rival, env) or verdict].append(rival)
    margin = text.percent(findings.results.margin)
    wordings: dict[Standing, str] = {
        "equivalent": f"{{it}} is equivalent to {{them}}, within {margin} of the scale",
        "solved": "{it} solves the task, like {them}",
        "close": f"{{it}} scored about the same as {{them}} in these runs, within {margin} of the scale",
        "unclear": "The data cannot tell {it} from {them}",
        "better": "{it} is better than {them}",
        "untested": "No verdict was made between {it} and {them}",
    }
    once = any((name, env) in findings.results.searched_once for name in named)
    has_shapes = any(findings.results.cells[name, env].shape for name in named)
    sentences: list[str] = []
    for standing, group in groups.items():  # in the order of their closest rivals
        names, wording = [named[rival] for rival in group], wordings[standing]
        it = "it" if sentences or not once else f"the configuration {named[arch]}"
        if not sentences and standing in ("better", "unclear", "untested"):
            names[0] += f" ({_side_by_side(findings, arch, group[0], env)})"
        sentence = wording.format(
            it=it, them=text.listing(names, most=3, separator="; " if once or has_shapes else ", ")
        )
        sentences.append(sentence[0].upper() + sentence[1:])
    sentences = sentences or ["It is the only architecture with a score"]
    sentences[0] += findings.doubts([arch, *rivals[:1]], [env])
    return " ".join(f"{sentence}." for sentence in sentences)


def configured(findings: Findings, arch: str, config: Mapping[str, Any]) -> str:
    """The architecture with those of its settings that its name does not hold."""
    own = {key: value for key, value in config.items() if f"{key}=" not in arch}
    return findings.name(arch) + (f" with {text.settings(own)}" if own else "")


def _side_by_side(findings: Findings, arch: str, rival: str, env: str) -> str:
    cells, places = [findings.cells[name, env] for name in (arch, rival)], findings.places(env)
    facts = {
        "median": [text.score(cell.median, places) for cell in cells],
        "solved": [findings.solved(cell.arch, env) for cell in cells],
        "mean": [text.score(cell.mean, places) for cell in cells],
    }
    return ", ".join(f"{name} {own} against {theirs}" for name, (own, theirs) in facts.items() if own)


def _pace(findings: Findings, arch: str, rivals: tuple[str, ...], env: str, named: Mapping[str, str]) -> str:
    """Where the scores do not tell the closest rival from it, the areas under their curves may."""
    if not rivals or findings.verdicts.get((arch, rivals[0], env)) == "better":
        return ""
    verdict = findings.auc_verdicts.get((arch, rivals[0], env), "unclear")
    if verdict == "unclear":
        return ""
    own, theirs = (findings.cells[name, env].steps_to_solve for name in (arch, rivals[0]))
    known = pd.notna(own) and pd.notna(theirs)
    steps = f", and solves the task in {text.number(own, 0)} steps against {text.number(theirs, 0)}" if known else ""
    return f"It learns {'faster' if verdict == 'better' else 'more slowly'} than {named[rivals[0]]}{steps}."


def _cost(findings: Findings, costs: pd.DataFrame) -> str:
    """The first row is of what is recommended, and any second one of its closest rival."""
    own, sentences = costs.iloc[0], []
    if pd.notna(own.seconds):
        sentences.append(f"A run trains in {text.number(own.seconds)} s.")
    for rival, theirs in costs[1:].iterrows():
        if ratios := [
            f"{text.ratio(x)} the {COSTS[str(key)]}" for key, x in (own / theirs[theirs > 0]).dropna().items()
        ]:
            sentences.append(f"It takes {text.listing(ratios)} of {findings.name(str(rival))}.")
    return " ".join(sentences)


def chosen_run(results: Results, arch: str, env: str) -> pd.Series | None:
    """A test run of the one winner that stands for a cell, in the report, `memsweep best` and `memsweep status`.

    It is the smallest whose own test score lies within the margin of the median winner's, or above it.
    """
    runs = results.counted.query("arch == @arch and env == @env and phase == 'test'")
    if runs.empty:
        return None
    by_search = runs.astype({"params": float}).groupby("repeat").agg({"score": "mean", "params": "max"})
    has_finished = runs.status.eq("done").groupby(runs["repeat"]).any()
    winners = by_search[has_finished] if has_finished.any() else by_search
    good = winners[winners.score >= winners.score.median() - results.margin * results.ranges[env].width]
    repeat = _cheapest(good.sort_values("score", ascending=False, kind="stable").params)
    return runs[runs["repeat"] == repeat].sort_values("params").iloc[0]


def _choose(findings: Findings, arch: str, env: str) -> Choice:
    results = findings.results
    runs = results.seeds_of(arch, env)
    if (chosen := chosen_run(results, arch, env)) is None:
        return Choice(results.cells[arch, env].arch_grid, tables.mean_costs(runs[:0]))
    options = json.loads(chosen.config).get("core_options", {})
    size = {"size": options["size"]} if "size" in options else {}
    of_its_size = runs if pd.isna(chosen.params) else runs[runs.params == chosen.params]
    costs = tables.mean_costs(of_its_size[of_its_size.status == "done"])
    info = results.cells[arch, env]
    return Choice(size | info.arch_grid | info.shape | info.screened | json.loads(chosen.draw), costs)
