"""How big, in words: each core's smallest shape that is enough, and what the next smaller values lost."""

from collections import defaultdict
from typing import Any

from analysis import text
from analysis.findings import Findings
from analysis.findings.recommendation import likeness
from analysis.shapes import Shape
from analysis.tables.sizes import Shapes

_WORDS = {
    "size": "a size of {}",
    "memory_length": "a window of {}",
    "max_seq_len": "training sequences of {}",
    "conv_filters": "the filters {}",
}


def how_big(findings: Findings, sizes: Shapes) -> list[str]:
    """A statement for each core, the best first."""
    if findings.nothing_learned(sizes.env):
        return []
    best = {core: max((bool(each.cell), each.mean) for each in shapes) for core, shapes in sizes.of_core.items()}
    return [_of_core(findings, sizes, core) for core in sorted(best, key=best.__getitem__, reverse=True)]


def _of_core(findings: Findings, sizes: Shapes, core: str) -> str:
    def scores(shape: Shape) -> str:
        basis = f"{'confirmed in' if shape.cell else 'screened with'} {text.counted(len(shape.scores), 'run')}"
        return f"{text.score(shape.mean, findings.places(sizes.env))} ({basis})"

    if (shape := sizes.smallest(core) or _undecided(findings, sizes, core)) is None:
        best = max(sizes.of_core[core], key=lambda each: (bool(each.cell), each.mean))
        return f"No {core} that was tried is enough. With {_in_words(best)} it scores {scores(best)}.{_cost(best)}"
    enough = "is enough" if _is_sure(findings, sizes, shape) else "may be enough"
    lowered: dict[Shape, list[str]] = defaultdict(list)  # one shape may be the next smaller in several keys
    for key, value in shape.values.items():
        tried = sizes.by_value(core, key)
        if at := [each.values[key] for each in tried].index(value):
            lowered[tried[at - 1]].append(_setting(key, tried[at - 1].values[key]))
    smaller = [f"with {text.listing(words, 5)} it scores {scores(each)}" for each, words in lowered.items()]
    below = f"One step smaller, {'; '.join(smaller)}." if smaller else "Nothing smaller was tried."
    return f"For {core}, {_in_words(shape)} {enough}: it scores {scores(shape)}. {below}{_cost(shape)}"


def _is_sure(findings: Findings, sizes: Shapes, shape: Shape) -> bool:
    """By the rule of the recommendation, so that the two agree."""
    if shape.cell is None or len(shape.scores) < 2:
        return False
    best = _best_cell(findings, sizes.env)
    return best == shape.cell or bool(likeness(findings, shape.cell, best, sizes.env))


def _undecided(findings: Findings, sizes: Shapes, core: str) -> Shape | None:
    """A confirmed shape whose mean falls short, but which the data cannot tell from the best."""
    best = _best_cell(findings, sizes.env)
    shapes = (shape for shape in sizes.of_core[core] if shape.cell)
    unclear = [shape for shape in shapes if findings.verdicts.get((shape.cell or "", best, sizes.env)) == "unclear"]
    return max(unclear, key=lambda shape: shape.mean, default=None)


def _best_cell(findings: Findings, env: str) -> str:
    means = {arch: scores.mean() for (arch, where), scores in findings.results.samples.items() if where == env}
    return max(means, key=means.__getitem__, default="")


def _in_words(shape: Shape) -> str:
    first, *rest = (_setting(key, value) for key, value in shape.values.items())
    return f"{first} ({', '.join(rest)})" if rest else first


def _setting(key: str, value: Any) -> str:
    return text.counted(value, "head") if key == "num_heads" else _WORDS[key].format(text.setting(value))


def _cost(shape: Shape) -> str:
    costs = shape.costs
    facts = [f"has {costs['params']:,} parameters"] if "params" in costs else []
    facts += [f"keeps {costs['state_size']:,} numbers in its memory"] if "state_size" in costs else []
    facts += [f"acts in {text.number(1000 * costs['latency'], 2)} ms"] if "latency" in costs else []
    return f" It {text.listing(facts)}." if facts else ""
