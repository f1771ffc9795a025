"""Loops and compiled programs, and the cache that keeps those between processes."""

import os
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from keras import ops

from archs import backend, compile_cache


@pytest.mark.parametrize(("reverse", "count"), [(False, 6), (True, 6), (False, 4)])
def test_a_scan_gives_running_sums(reverse, count):
    x = np.random.default_rng(0).integers(9, size=(6, 2, 3), dtype="uint8")

    def sums(x, count):
        return backend.scan(lambda total, row: (total + row, (total + row,)), x[0] * 0, x, ["uint8"], reverse, count)

    total, (running,) = backend.Program(backend.jit(sums))(x, np.int32(count))
    order = slice(None, None, -1 if reverse else 1)
    np.testing.assert_array_equal(np.asarray(running)[order][:count], x[order].cumsum(0)[:count])
    np.testing.assert_array_equal(total, x[order][:count].sum(0))


def test_a_program_refuses_other_shapes():
    program = backend.Program(lambda x: 2 * x)
    assert np.asarray(program(np.ones(2))).tolist() == [2, 2]
    with pytest.raises(ValueError, match="was traced for"):
        program(np.ones(3))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return compile_cache.shared_folder()


def powers(base):
    """A program with a loop, a branch and a constant. Each call traces it anew, under TensorFlow's next numbers."""

    def power(x):
        return backend.loop(lambda i, y: backend.branch(i < 3, lambda: y * base, lambda: y), ops.ones_like(x) * x, 5)

    return float(backend.Program(backend.jit(power))(np.float32(1)))


def test_a_program_is_found_again_by_its_content(folder):
    assert [powers(2.0), powers(3.0), powers(2.0)] == [8, 27, 8]
    assert len(list(folder.iterdir())) == 2


IN_A_NEW_PROCESS = """
import sys, sweeps.engines.fused, runpy
powers = runpy.run_path(sys.argv[1])["powers"]
print(*(powers(base) for base in (7.0, 6.0, 5.0, 4.0)))
"""


def test_another_process_loads_whole_entries_and_replaces_damaged_ones(folder):
    entries = {}
    for base in (4.0, 5.0, 6.0, 7.0):
        powers(base)
        (entries[base],) = set(folder.iterdir()) - set(entries.values())
    content = entries[5.0].read_bytes()
    entries[5.0].write_bytes(content[:500] + bytes([content[500] ^ 1]) + content[501:])
    entries[6.0].write_bytes(content[:100])
    shutil.copy(entries[4.0], entries[7.0])  # whole, but of another program
    untouched = entries[4.0].stat().st_ino
    assert subprocess.check_output([sys.executable, "-c", IN_A_NEW_PROCESS, __file__], text=True).split() == [
        "343.0",
        "216.0",
        "125.0",
        "64.0",
    ]
    assert entries[4.0].stat().st_ino == untouched and set(folder.iterdir()) == set(entries.values())
    assert all(zipfile.ZipFile(entry).testzip() is None for entry in entries.values())


def test_a_cache_that_cannot_be_written_costs_only_time(folder):
    folder.parent.write_text("a file where the folder should be")
    assert powers(8.0) == 512


def test_the_least_recently_used_entries_go(folder, monkeypatch):
    monkeypatch.setattr(compile_cache, "MOST_BYTES", 10**6)
    folder.mkdir(parents=True)
    for age, name in enumerate(["recent", "old"], 1):
        (folder / name).write_bytes(bytes(600_000))
        os.utime(folder / name, (0, 10**9 - age))
    powers(9.0)
    assert sorted(path.suffix or path.name for path in folder.iterdir()) == [".zip", "recent"]
