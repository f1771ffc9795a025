import os

import pytest

from sweeps import machine


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, 16),
        ({"cpu.max": "max 100000"}, 16),
        ({"cpu.max": "450000 100000"}, 4),
        ({"cpu.max": "20000 100000"}, 1),
        ({"cpu.max": "6400000 100000"}, 16),
        ({"cpu/cpu.cfs_quota_us": "300000", "cpu/cpu.cfs_period_us": "100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 16),
    ],
)
def test_usable_cpus_respect_affinity_and_quotas(tmp_path, monkeypatch, files, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(16)), raising=False)
    (tmp_path / "cpu").mkdir()
    for name, content in files.items():
        (tmp_path / name).write_text(content + "\n")
    assert machine.usable_cpus(tmp_path) == expected


def test_usable_memory_respects_a_limit(tmp_path):
    (tmp_path / "memory.max").write_text("max\n")
    assert machine.usable_memory(tmp_path) > 1_000_000
    (tmp_path / "memory.max").write_text("1000000\n")
    assert machine.usable_memory(tmp_path) == 1_000_000


@pytest.mark.parametrize(
    ("chosen", "expected"), [(None, "AB"), ("", ""), ("-1", ""), ("1", "B"), ("1, 0", "BA"), ("0,7,1", "A")]
)
def test_visible_gpus_follow_cuda(monkeypatch, chosen, expected):
    monkeypatch.setattr(machine, "_ask_driver", lambda fact: ("A", "B"))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if chosen is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", chosen)
    assert machine.visible_gpus() == tuple(expected)
