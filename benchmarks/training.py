"""Trains many short runs without Ray or a store, for the experiments in this folder."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from functools import partial
from multiprocessing import get_context
from typing import NamedTuple

from sweeps.engines import KEEP_FREED_MEMORY, start
from sweeps.engines.protocol import Diverged, Progress
from sweeps.spec import RunConfig, RunSpec


class Trained(NamedTuple):
    score: float  # NaN if it diverged
    curve: list[Progress]


def train_all(
    groups: Sequence[Sequence[RunConfig]], seeds: Sequence[int], plain: bool = False
) -> Iterator[list[list[Trained]]]:
    """For each group, each config's runs. A group stays in one process, so configs of one shape compile once."""
    os.environ |= KEEP_FREED_MEMORY | {"TF_CPP_MIN_LOG_LEVEL": "3"}
    with ProcessPoolExecutor(mp_context=get_context("spawn"), max_tasks_per_child=30) as pool:
        yield from pool.map(partial(_train_group, seeds=seeds, plain=plain), groups)


def _train_group(configs: Sequence[RunConfig], seeds: Sequence[int], plain: bool) -> list[list[Trained]]:
    return [[_train(config, seed, plain) for seed in seeds] for config in configs]


def _train(config: RunConfig, seed: int, plain: bool) -> Trained:
    with closing(
        start(RunSpec(arch="", env="", phase="test", trial=0, seed=seed, config=config, plain=plain))
    ) as trainer:
        try:
            curve = [trainer.train() for _ in range(config.iterations)]
            return Trained(trainer.evaluate().score, curve)
        except Diverged:
            return Trained(float("nan"), [])
