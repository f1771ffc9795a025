"""The likely cause of each symptom, read from the test runs' diagnostics, and a command that tries a remedy."""

import json
import shlex
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from analysis import text
from analysis.cells import CellKey
from analysis.diagnosis import Symptom
from analysis.results import Results

LARGE_VALUE_LOSS = 100  # an error of 10, where a new critic's outputs are near 1
LARGE_KL, SMALL_KL = 0.05, 2e-4
SPENT_ENTROPY = 0.1  # of the first iteration's
POOR_FIT = 0.1  # of explained variance
LONGER = 4


@dataclass(frozen=True)
class Remedy:
    cause: str
    command: str | None  # None for imported runs and smoke runs


def remedy(results: Results, cell: CellKey, symptom: Symptom) -> Remedy:
    runs = results.seeds_of(*cell)
    store = runs.store.iloc[0]
    meta = results.meta[store]
    cause, changes = _Evidence(results, runs, meta.get("space") or {}).explain(symptom)
    if meta.get("quick") or (runs.source != "trained").any() or "space" not in meta:
        return Remedy(cause, None)
    folder = results.folders[store]
    named = folder.resolve() if folder.name in ("", "..") else folder
    out = next(path for n in count(2) if not (path := named.with_name(f"{named.name}-{n}")).exists())
    words = ["memsweep", "run", "--space", as_argument(folder), "--out", as_argument(out), "--set", *changes]
    return Remedy(cause, shlex.join(words))


class _Evidence:
    """One cell's settings and diagnostics. A diagnostic that was not recorded is NaN, and so supports no cause."""

    def __init__(self, results: Results, runs: pd.DataFrame, space: dict[str, Any]) -> None:
        run = runs.iloc[0]
        info, self._space, self._config = results.cells[run.arch, run.env], space, json.loads(run.config)
        self._arch, self._env = (name.removesuffix(f" ({run.store})") for name in (info.arch_family, info.env_family))
        self._steps, self._has_diverged = info.steps or int(runs.steps.max()), (runs.status == "diverged").any()
        rows = [row for run_id in runs.run_id for row in results.curve_rows.get(run_id, [])]
        self._curves = results.curves.iloc[np.array(rows, int)]
        self._late = self._curves[self._curves.steps > self._curves.steps.max() / 2]

    def explain(self, symptom: Symptom) -> tuple[str, list[str]]:
        """The first cause that fits, and the changes that would meet it."""
        curves, late = self._curves, self._late
        longer = [self._more_steps()]
        longer += [f"minutes={LONGER * self._space['minutes']:g}"] if self._space.get("minutes") else []
        if symptom == "still_improving":
            return f"Its return was still rising after {text.compact(self._steps)} steps.", longer
        if self._has_diverged:
            return "The loss stopped being finite, so the updates are too large.", self._scaled("lr", 1 / 3)
        if curves.return_mean.nunique() == 1 and curves.steps[curves.return_mean.notna()].nunique() > 1:
            cause = "Every training episode had the same return, so there was nothing to learn from."
            return f"{cause} Try an easier level, a shaped reward or more steps.", longer
        if (loss := late.value_loss.median()) > LARGE_VALUE_LOSS and not self._train("normalize_reward"):
            cause = f"Returns are far from unit scale, so the value loss, {text.number(loss)}, swamps the policy loss."
            is_fused = self._config.get("engine") == "fused"
            return cause, self._normalized() if is_fused else self._scaled("reward_scale", loss**-0.5)
        if (kl := curves.approx_kl.quantile(0.9)) > LARGE_KL:
            return f"The updates are too large: the KL divergence reached {text.number(kl)}.", self._scaled("lr", 1 / 3)
        first = curves.entropy[curves.steps == curves.steps.min()].median()
        if (entropy := late.entropy.median()) < SPENT_ENTROPY * first > 0:
            cause = f"It stopped exploring: its entropy fell from {text.number(first)} to {text.number(entropy)}."
            return cause, self._scaled("entropy_coeff", 3, least=0.01)
        if symptom == "collapsed":
            return "The updates were probably too large for the end of the run.", self._scaled("lr", 1 / 3)
        if (kl := curves.approx_kl.median()) < SMALL_KL:
            return f"The policy hardly moved: the KL divergence was {text.number(kl)}.", self._scaled("lr", 3)
        if (fit := late.explained_variance.median()) < POOR_FIT:
            return f"The critic predicts returns poorly: its explained variance is {text.percent(max(fit, 0))}.", longer
        return "No diagnostic shows a fault, so it probably needs more steps.", longer

    def _train(self, key: str) -> Any:
        return self._config.get("train", {}).get(key)

    def _more_steps(self) -> str:
        is_per_env = any(isinstance(env, dict) and "steps" in env for env in self._space.get("envs", []))
        return f"{f'envs.{self._env}.' * is_per_env}steps={LONGER * self._steps}"

    def _normalized(self) -> list[str]:
        return [f"archs.{self._arch}.train.normalize_reward=true"] if self._space.get("preset") else ["preset=auto"]

    def _scaled(self, key: str, factor: float, least: float = 0) -> list[str]:
        value = self._train(key) or 0
        start = value["linear"][0] if isinstance(value, dict) else value
        return [f"archs.{self._arch}.train.{key}={max(start * factor, least):.2g}"]


def as_argument(path: Path) -> str:
    """A path that starts with a dash would be read as an option."""
    return f"./{path}" if str(path).startswith("-") else str(path)
