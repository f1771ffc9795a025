"""Choosing a trial's configuration with Optuna. A draw depends on its seed and its history, and on nothing else."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from math import inf, prod
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from analysis.rules import Draw, Trial, derive_seed
from sweeps.space import Distribution

# None of these may depend on `search.trials`, or an extended sweep would differ from a fresh one.
TPE_STARTUP_TRIALS = 4  # Optuna's own 10 would leave a small search wholly random
TPE_BEST_KEPT, TPE_LATEST_KEPT = 25, 75
TPE_ATTEMPTS = 4


class Sampler:
    def __init__(self, searched: Mapping[str, Distribution], defaults: Draw, search_seed: int, env: str) -> None:
        self.searched = dict(sorted(searched.items()))
        self.distributions = {key: _distribution(each) for key, each in self.searched.items()}
        self._defaults = _as_stored(defaults)
        # The architecture is left out, so that all architectures on one environment try the same learning rates.
        self._seed = (search_seed, env)
        self._seen: set[str] = set()
        self._study: optuna.Study | None = None
        self._trials_in_study = 0
        self.size = prod(map(_size, self.distributions.values()))

    def draw(self, trial: int, history: Sequence[Trial]) -> Draw:
        """By TPE once the history is long enough, else at random. Repeats a draw only when no other is left."""
        for attempt in count():
            if len(history) >= TPE_STARTUP_TRIALS and attempt < TPE_ATTEMPTS:
                params = self._ask_tpe(derive_seed(*self._seed, trial, attempt), history)
            else:
                params = {key: self._ask_random(key, trial, attempt) for key in self.searched}
            draw = {key: self._from_param(key, param) for key, param in params.items()}
            if trial == 0:
                draw.update(self._defaults)
            if _text(draw) not in self._seen or len(self._seen) >= self.size:
                break
        return draw

    def remember(self, draw: Draw) -> None:
        self._seen.add(_text(draw))

    def params(self, draw: Draw) -> dict[str, Any]:
        """A draw as Optuna holds it."""
        return {key: _label(draw[key]) if each.kind == "choice" else draw[key] for key, each in self.searched.items()}

    def _from_param(self, key: str, param: Any) -> Any:
        if self.searched[key].kind != "choice":
            return param
        return _as_stored(next(value for value in self.searched[key].values if _label(value) == param))

    def _ask_random(self, key: str, trial: int, attempt: int) -> Any:
        with quiet_optuna():
            sampler = optuna.samplers.RandomSampler(seed=derive_seed(*self._seed, key, trial, attempt))
            return optuna.create_study(sampler=sampler).ask({key: self.distributions[key]}).params[key]

    def _ask_tpe(self, seed: int, history: Sequence[Trial]) -> dict[str, Any]:
        with quiet_optuna():
            if self._study is None or self._trials_in_study != len(history):
                self._study, self._trials_in_study = self._study_of(history), len(history)
            self._study.sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=TPE_STARTUP_TRIALS)
            asked = self._study.ask(self.distributions)
            # TPE ignores failed trials. So this question leaves no trace, and a resumed sweep makes the same draws.
            self._study.tell(asked, state=optuna.trial.TrialState.FAIL)
            return asked.params

    def _study_of(self, history: Sequence[Trial]) -> optuna.Study:
        if len(history) > TPE_BEST_KEPT + TPE_LATEST_KEPT:  # so that a late trial costs no more than an early one
            best = sorted(history[:-TPE_LATEST_KEPT], key=lambda trial: trial.sort_key)[-TPE_BEST_KEPT:]
            history = [*best, *history[-TPE_LATEST_KEPT:]]
        # TPE uses only the order of the values. We give it ranks, so that auc breaks ties and failures rank last.
        ranks = {key: rank for rank, key in enumerate(sorted({trial.sort_key for trial in history}))}
        study = optuna.create_study(direction="maximize")
        for trial in history:
            params, value = self.params(trial.draw), ranks[trial.sort_key]
            study.add_trial(optuna.create_trial(params=params, distributions=self.distributions, value=value))
        return study


@contextmanager
def quiet_optuna() -> Iterator[None]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(verbosity)


def _distribution(searched: Distribution) -> BaseDistribution:
    if searched.kind == "choice":
        return CategoricalDistribution(list(dict.fromkeys(map(_label, searched.values))))
    low, high = searched.values
    if searched.kind == "int":
        return IntDistribution(low, high)
    return FloatDistribution(low, high, log=searched.kind == "loguniform")


def _size(distribution: BaseDistribution) -> float:
    if isinstance(distribution, CategoricalDistribution):
        return len(distribution.choices)
    if isinstance(distribution, IntDistribution):
        return distribution.high - distribution.low + 1
    return 1 if distribution.single() else inf


def _label(choice: Any) -> Any:
    """Optuna's choices are scalars, so a list such as `[64, 64]` goes as its text."""
    return _text(choice) if isinstance(choice, list | tuple | dict) else choice


def _text(value: Any) -> str:
    return json.dumps(value, sort_keys=True)


def _as_stored(value: Any) -> Any:
    """The value as it will come back from the store."""
    return json.loads(json.dumps(value))
