"""Worked by hand."""

from dataclasses import replace

import pytest

from sweeps.engines import ENGINES
from sweeps.estimate import CellWork, TimeEstimate

# 30,000 weights at 8 operations each take 8 microseconds a step, and so 8 s in all. Two shapes compile in 12 s.
SMALL = CellWork(ENGINES["fused"], runs=4, steps=10**6, shapes=2, params=30_000)
LARGE = replace(SMALL, params=300_000)
WORK = {("gru", "maze"): SMALL, ("gru", "pong"): LARGE, ("lstm", "maze"): LARGE, ("mlp", "maze"): SMALL}


def test_the_guess_counts_arithmetic_steps_on_the_host_and_starts():
    on_host = CellWork(ENGINES["fused"], runs=1, steps=10**6, shapes=2, params=30_000, env_seconds=25e-6)
    in_rllib = CellWork(ENGINES["rllib"], runs=3, steps=1000)
    seconds = TimeEstimate().cpu_seconds({("a", ""): SMALL, ("b", ""): on_host, ("c", ""): in_rllib})
    assert list(seconds.values()) == pytest.approx([8 + 12, 8 + 25 + 6, 1 + 3 * 20])


def test_runs_correct_their_cell_then_their_architecture_and_then_any():
    estimate = TimeEstimate()
    estimate.add_speed(("gru", "maze"), 4e-6)  # half the guess
    estimate.add_speed(("mlp", "maze"), 32e-6)  # 24 microseconds more than the guess
    assert list(estimate.cpu_seconds(WORK).values()) == pytest.approx([4 + 12, 40 + 12, 104 + 12, 32 + 12])
    for seconds in (9, 1, 2):  # the longest was a worker's first
        estimate.add_overhead(seconds)
    assert estimate.cpu_seconds(WORK)["gru", "maze"] == pytest.approx(4 + 4 * 1.5)
