"""How big, in words: each core's smallest shape that is enough, and what the next smaller values lost."""

from typing import Any

from analysis import text
from analysis.findings import Findings
from analysis.findings.recommendation import likeness
from analysis.shapes import Shape
from analysis.tables.sizes import Shapes

_WORDS = {
    "size": "a size of {}",
    "memory_length": "a window of {}",
    "max_seq_len": "sequences of {}",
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

    if (shape := sizes.smallest(core)) is None:
        best = max(sizes.of_core[core], key=lambda each: (bool(each.cell), each.mean))
        return f"No {core} that was tried is enough. With {_in_words(best)} it scores {scores(best)}.{_cost(best)}"
    enough = "is enough" if _is_sure(findings, sizes, shape) else "may be enough"
    smaller = []
    for key, value in shape.values.items():
        tried = sizes.by_value(core, key)
        if at := [each.values[key] for each in tried].index(value):
            smaller.append(f"with {_setting(key, tried[at - 1].values[key])} it scores {scores(tried[at - 1])}")
    below = f"At best, {'; '.join(smaller)}." if smaller else "Nothing smaller was tried."
    return f"For {core}, {_in_words(shape)} {enough}: it scores {scores(shape)}. {below}{_cost(shape)}"


def _is_sure(findings: Findings, sizes: Shapes, shape: Shape) -> bool:
    """By the rule of the recommendation, so that the two agree."""
    if shape.cell is None or len(shape.scores) < 2:
        return False
    best = max((each for each in sizes.shapes if each.cell), key=lambda each: each.mean)
    return best is shape or bool(likeness(findings, shape.cell, best.cell or "", sizes.env))


def _in_words(shape: Shape) -> str:
    first, *rest = (_setting(key, value) for key, value in shape.values.items())
    return f"{first} ({', '.join(rest)})" if rest else first


def _setting(key: str, value: Any) -> str:
    return text.counted(value, "head") if key == "num_heads" else _WORDS[key].format(text.setting(value))


def _cost(shape: Shape) -> str:
    costs = shape.costs
    facts = [f"has {costs['params']:,} parameters"] if "params" in costs else []
    facts += [f"keeps {costs['state_size']:,} numbers of state"] if "state_size" in costs else []
    facts += [f"acts in {text.number(1000 * costs['latency'], 2)} ms"] if "latency" in costs else []
    return f" It {text.listing(facts)}." if facts else ""
