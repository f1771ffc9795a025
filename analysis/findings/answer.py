"""The answer in 20 seconds, for the top of the report and the end of a sweep: what to use, and what to run next."""

import shlex
from collections.abc import Iterator
from typing import NamedTuple

from analysis import text
from analysis.diagnosis import WORDS, is_clearly_above
from analysis.findings import Findings
from analysis.findings.recommendation import Recommendation, configured
from analysis.findings.remedies import as_argument, remedy
from analysis.results import ALL
from analysis.rules import UNFINISHED
from analysis.stats import verdicts
from analysis.tables.comparisons import difference

SEARCHES = 8  # those of the default protocol
WORTH_ASKING = (8, 12, 16, 24, 32)  # units in a cell; a gap that needs more is too small to be worth the time
MOST_STEPS = 3


class NextStep(NamedTuple):
    why: str
    command: str | None


def warnings(findings: Findings) -> Iterator[str]:
    """What would mislead someone who read no further."""
    results = findings.results
    if quick := [store for store, meta in results.meta.items() if meta.get("quick")]:
        yield f"{text.listing(quick)} is a smoke run (--quick): it shows that the space runs, not what is better."
    trained = results.runs[~results.runs.superseded & (results.runs.source == "trained")]
    if unfinished := int(trained.status.isin(UNFINISHED).sum()):
        yield f"The sweep is not finished: {text.counted(unfinished, 'run')} running or interrupted."


def basis(findings: Findings) -> str:
    """What the verdicts are about, and whether there were enough units for any; empty if there are no tests."""
    results, tested = findings.results, findings.pairs[findings.pairs.p_value.notna()]
    if tested.empty:
        return ""
    if any(info.shape for info in results.cells.values()):
        unit = "fresh search" if len(findings.winners) else "fresh seed"
        units = text.counted(min(map(len, results.samples.values())), unit)
        about = (
            f"Short screening runs chose the sizes. Verdicts rest on {units} of each architecture on each "
            f"environment, and hold for those sizes and this budget.{_cut_screens(findings)}"
        )
    elif (tested.unit == "search").all():
        counts = findings.scores.searches[findings.scores.n > 0]
        searches = " to ".join(map(str, dict.fromkeys([counts.min(), counts.max()])))
        about = f"Verdicts rest on {searches} independent searches in each cell, and hold for this budget."
    elif results.searched_once:
        about = (
            "With only one search in a cell, a verdict compares two configurations, and no architectures are ranked: "
            "a second search might have found different configurations."
        )
    else:
        about = "Each verdict compares two configurations over their seeds, at this budget."
    on_envs = tested[tested.env != ALL]
    if not (few := sum(map(findings.too_few, on_envs.arch_a, on_envs.arch_b, on_envs.env))):
        return about
    return (
        f"{about} In {few} of {text.counted(len(on_envs), 'comparison')} on one environment, the runs are too few "
        "for a verdict, however wide the gap."
    )


def _cut_screens(findings: Findings) -> str:
    screens = (each for meta in findings.results.meta.values() for each in meta.get("screened", {}).items())
    if not (envs := dict.fromkeys(env for env, choices in screens if choices.get("is_cut_short"))):
        return ""
    return (
        f" The deadline ended the screening early on {text.listing(envs)}, so a smaller or better size may have been "
        "missed. To try more sizes, allow more minutes in a new folder."
    )


def overall(findings: Findings) -> str:
    """The leader across environments, and whether one of them makes its lead; empty if nothing can be ranked."""
    results, envs = findings.results, findings.results.shared_envs
    if len(envs) < 2 or len(results.scored_archs) < 2 or all(map(findings.nothing_learned, envs)):
        return ""
    if results.searched_once:
        return ""
    means = {
        arch: sum(task.mean() for task in results.normalised(results.samples, arch, envs)) / len(envs)
        for arch in results.scored_archs
    }
    best, *rest = sorted(means, key=lambda arch: -means[arch])
    sentences = [
        f"Across {len(envs)} environments, {findings.name(best)} has the highest mean normalised score, "
        f"{text.score(means[best], 2)}."
    ]
    openings = {"unclear": "The data cannot tell it from", "better": "It is better than"}
    for verdict, opening in openings.items():
        if archs := [arch for arch in rest if findings.verdicts.get((best, arch, ALL)) == verdict]:
            names = text.listing((f"{findings.name(arch)} ({text.score(means[arch], 2)})" for arch in archs), most=3)
            sentences.append(f"{opening} {names}.")
    if any(info.shape for info in results.cells.values()):
        sentences.append("Each core has the size that screening chose for it on each environment.")
    return " ".join([*sentences, *_reservations(findings, best, rest)])


def _reservations(findings: Findings, best: str, rest: list[str]) -> Iterator[str]:
    own = findings.pairs[(findings.pairs.arch_a == best) | (findings.pairs.arch_b == best)]
    for env, rows in own.groupby("rests_on", sort=False):
        names = text.listing((findings.name(arch) for arch in rest if arch in {*rows.arch_a, *rows.arch_b}), most=3)
        yield f"Its lead over {names} rests on {env} alone."
    losses = [
        f"{findings.name(arch)} on {env}"
        for env in findings.results.shared_envs
        for arch in rest
        if findings.verdicts.get((best, arch, env)) == "worse"
    ]
    if losses:
        yield f"It is worse than {text.listing(losses, most=3)}."


def choice(findings: Findings, found: Recommendation) -> str:
    """The architecture with its configuration."""
    return text.ABSENT if found.arch is None else configured(findings, found.arch, found.config)


def score(findings: Findings, found: Recommendation) -> str:
    """The median and the count of solved runs, which one failure does not move as it does the mean."""
    if found.arch is None:
        return text.ABSENT
    median = text.score(findings.cells[found.arch, found.env].median, findings.places(found.env))
    solved = findings.solved(found.arch, found.env)
    return f"median {median}" + (f", solved {solved}" if solved else "")


def next_steps(findings: Findings, found: list[Recommendation]) -> list[NextStep]:
    """First mend the training of what is recommended, since more searches would only repeat its faults."""
    results = findings.results
    steps = [*_after_deadline(findings), *(step for each in found if (step := _mend(findings, each)))]
    steps += [step for each in found if (step := _settle(findings, each))]
    store = next(iter(results.meta))
    if found and len(results.meta) == 1 and _is_resumable(findings, store) and _was_tuned(findings):
        folder = as_argument(results.folders[store])
        if results.searched_once:
            why = "To compare the architectures, and not one configuration of each, repeat the searches."
            steps.append(NextStep(why, _extension(folder, "search.repeats", SEARCHES)))
        elif not steps:
            steps.append(
                NextStep("Save the best configurations as a space file.", shlex.join(["memsweep", "best", folder]))
            )
    return steps[:MOST_STEPS]


def _was_tuned(findings: Findings) -> bool:
    return bool(len(findings.winners)) or any(info.screened for info in findings.results.cells.values())


def _after_deadline(findings: Findings) -> Iterator[NextStep]:
    for store, meta in findings.results.meta.items():
        rounds = meta.get("rounds") or {}
        if rounds and rounds["done"] < (rounds["planned"] or 1):
            done = f"after {rounds['done']} of {rounds['planned']} rounds" if rounds["done"] else "in its first round"
            yield NextStep(f"The deadline stopped the sweep {done}.", _for_longer(findings, store))


def _for_longer(findings: Findings, store: str) -> str:
    folder, minutes = findings.results.folders[store], findings.results.meta[store]["rounds"]["minutes"]
    return shlex.join(["memsweep", "resume", as_argument(folder), "--minutes", f"{minutes:g}"])


def _mend(findings: Findings, found: Recommendation) -> NextStep | None:
    results = findings.results
    cores = [arch for arch, env in findings.symptoms if env == found.env and not results.cells[arch, env].memoryless]
    arch = found.arch or next(iter(cores), "")
    for symptom in findings.symptoms.get((arch, found.env), ()):
        each = remedy(results, (arch, found.env), symptom)
        if each.command:
            return NextStep(f"{findings.name(arch)} on {found.env} {WORDS[symptom]}. {each.cause}", each.command)
    return None


def _settle(findings: Findings, found: Recommendation) -> NextStep | None:
    """How many more units would likely decide against or for a contender, if that number is worth asking for."""
    results, arch, env = findings.results, found.arch or "", found.env
    if results.searched_once:  # more seeds of one configuration say no more of its architecture
        return None
    alpha = verdicts.level(results.extensions + 1) / findings.open_tests
    for rival in found.contenders:
        gap = difference(results, arch, rival, env)
        enough = (n for n in WORTH_ASKING if n >= 1.5 * gap.units and gap.would_settle(n, results.margin, alpha))
        if (wanted := SEARCHES if gap.units < 2 else next(enough, None)) is None:
            continue
        unit, question = results.unit(arch, env), f"{findings.name(arch)} against {findings.name(rival)} on {env}"
        runs = results.seeds[(results.seeds.env == env) & results.seeds.arch.isin([arch, rival])]
        store, info = runs.store.iloc[0], results.cells[arch, env]
        key, planned = ("search.repeats", info.repeats) if unit == "search" else ("test.seeds", info.test_seeds)
        if wanted <= planned:  # the runs that are missing come first
            continue
        why = f"About {text.counted(wanted - gap.units, f'more {unit}')} would settle {question}."
        if runs.store.nunique() > 1 or (runs.source != "trained").any() or not _is_resumable(findings, store):
            return NextStep(why, None)
        if results.meta[store].get("rounds"):
            return NextStep(why, _for_longer(findings, store))
        return NextStep(why, _extension(as_argument(results.folders[store]), key, wanted))
    return None


def _is_resumable(findings: Findings, store: str) -> bool:
    meta = findings.results.meta[store]
    return "space" in meta and not meta.get("quick")


def _extension(folder: str, key: str, count: int) -> str:
    return shlex.join(["memsweep", "resume", folder, "--set", f"{key}={count}"])


def need_for_memory(findings: Findings, env: str) -> str:
    """Whether a task needs memory, and how much of the gap from the floor to the ceiling each core closes."""
    results, own, places = findings.results, findings.baselines[env], findings.places(env)
    scores = {arch: results.samples[arch, env] for arch in results.archs if (arch, env) in results.samples}
    floor = scores.get(own.floor or "")
    levels = {
        "a random policy": own.random and own.random.mean,
        "the memoryless floor": None if floor is None else floor.mean(),
        "the full-state ceiling": None if own.ceiling is None else own.ceiling.mean(),
    }
    known = [f"{text.score(level, places)} for {name}" for name, level in levels.items() if level is not None]
    if not known:
        return ""
    sentences = [f"The {'baselines are' if len(known) > 1 else 'baseline is'} {text.listing(known)}."]
    if floor is None or findings.nothing_learned(env):
        return sentences[0]
    cores = {arch: scores[arch] for arch in findings.cores(env)}
    if own.ceiling is not None and is_clearly_above(own.ceiling, floor, results.ranges[env]):
        gap = own.ceiling.mean() - floor.mean()
        shares = [f"{text.percent((each.mean() - floor.mean()) / gap)} for {arch}" for arch, each in cores.items()]
        closed = f", and the share of that gap closed by memory is {text.listing(shares, most=6)}" if shares else ""
        claim = "Memory may help at a larger budget" if findings.needs_no_memory(env) else "The task needs memory"
        sentences.append(f"{claim}: the ceiling is clearly above the floor{closed}.")
    elif mark := findings.floor_mark(env):
        sentences.append(f"Here {mark}, so there is no sign that the task needs memory.")
    elif any(findings.beats(arch, own.floor or "", env) for arch in cores):
        sentences.append("The task needs memory: a core clearly beats the floor.")
    return " ".join(sentences)
