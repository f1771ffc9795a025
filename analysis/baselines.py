"""Where an environment's scores lie: between a random policy, the memoryless floor and the full-state ceiling."""

from dataclasses import dataclass

import numpy as np

from analysis.cells import RandomScore
from analysis.results import Results, ScoreRange


@dataclass(frozen=True)
class Baselines:
    random: RandomScore | None
    floor: str | None  # the best architecture without memory
    ceiling: np.ndarray | None  # a score for each search or seed
    span: ScoreRange  # the declared range, or else that of the test scores and these baselines


def baselines(results: Results) -> dict[str, Baselines]:
    """For each environment that has a score."""
    randoms = {env: info.random for (_, env), info in results.cells.items() if info.random and not info.is_ceiling}
    ceilings = {env: scores for (_, env), scores in results.ceilings.items()}
    floors = [key for key in results.samples if results.cells[key].memoryless]
    best_floors = {env: arch for arch, env in sorted(floors, key=lambda key: results.samples[key].mean())}
    found = {}
    for env in dict.fromkeys(env for _, env in results.samples):
        span, random = results.ranges[env], randoms.get(env)
        if not span.declared:
            seen = [span.low, span.high, *ceilings.get(env, []), *([random.mean] if random else [])]
            span = ScoreRange(min(seen), max(seen), declared=False)
        found[env] = Baselines(random, best_floors.get(env), ceilings.get(env), span)
    return found
