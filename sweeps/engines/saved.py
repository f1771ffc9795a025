"""Score a saved policy as the run that made it did. Importing this loads no backend."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sweeps import activity
from sweeps.engines.evaluation import Played, Watch, evaluate_pack, play
from sweeps.engines.protocol import Diverged, Evaluation
from sweeps.envs.tasks import compiled_task
from sweeps.envs.vector import Episode
from sweeps.spec import RunSpec


def play_saved(policy: Any, spec: RunSpec, wipe_every: int | None = None, watch: Watch | None = None) -> Played:
    """As its engine did, so that even the rounding is the same. Only the host can watch each step."""
    from sweeps.engines.fused.task_evaluation import play_task

    if watch is None and spec.config.engine == "fused" and compiled_task(spec.config.env):
        return play_task([policy], [spec], wipe_every)[0]
    return play(policy, spec, wipe_every, policy.spec.interface, watch)


def evaluate_saved(folder: Path, spec: RunSpec) -> Evaluation:
    """All that `spec` asks for. Where the policy's actions stop being finite, the score is NaN."""
    from archs import backend
    from archs.policy import read_policy, saved_references

    if strange := set(saved_references(folder)) - {spec.config.core, spec.config.model.encoder}:
        raise ValueError(f"It names code that the space does not: {', '.join(sorted(strange))}.")

    def play_all(policies: Sequence[Any], specs: Sequence[RunSpec], wipe_every: int | None) -> list[Played]:
        try:
            return [play_saved(policies[0], specs[0], wipe_every)]
        except Diverged:
            return [Played([Episode(0, math.nan, 0, {})])]

    backend.configure_for_training()
    with activity.compiling():
        policy = read_policy(folder)
    return evaluate_pack(play_all, [policy], [spec])[0]
