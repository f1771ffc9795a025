"""Every step of an evaluation's episodes, as a table."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from sweeps.engines.evaluation import Seen

if TYPE_CHECKING:
    from archs.policy import Policy


class Trace:
    """Hand it to `play` as its `watch`."""

    def __init__(self, policy: "Policy") -> None:
        self._policy = policy
        self._steps: list[dict[str, np.ndarray]] = []

    def __call__(self, seen: Seen) -> None:
        probabilities, values = self._policy.beliefs()
        actions = list(map(_flat, self._policy.spec.interface.unpack_actions(seen.action)))
        columns = {
            "copy": np.arange(len(values)),
            "step": seen.age,
            "observation": seen.observation[0],
            "action": np.array(actions),
            "probability": probabilities,
            "value": values,
            "reward": seen.reward,
        }
        self._steps.append({name: column[seen.counts] for name, column in columns.items()})

    def table(self) -> pd.DataFrame:
        """By episode and step. A quantity with several values has a numbered column for each."""
        columns: dict[str, np.ndarray] = {}
        for name in self._steps[0]:
            values = np.concatenate([step[name] for step in self._steps])
            parts = values.reshape(len(values), values[:1].size).T
            columns |= {name: parts[0]} if len(parts) == 1 else {f"{name}_{i}": part for i, part in enumerate(parts)}
        table = pd.DataFrame(columns).sort_values("copy", kind="stable", ignore_index=True)
        return table.assign(copy=(table.step == 0).cumsum() - 1).rename(columns={"copy": "episode"})


def _flat(action: Any) -> np.ndarray:
    parts = tuple(action.values()) if isinstance(action, dict) else action
    return np.hstack(list(map(_flat, parts))) if isinstance(parts, tuple) else np.ravel(parts)
