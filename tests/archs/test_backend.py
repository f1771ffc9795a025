"""Loops and compiled programs, and the cache that keeps those between processes."""

import os
import sys
import zipfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from keras import ops

import archs
from archs import backend, compile_cache, initializers
from archs.backend.xla_flags import DETERMINISM, add_flags
from sweeps.child import Child

SERVED = """
import runpy
from sweeps.search.training import TrainingProcess

class Served(TrainingProcess):
    def powers(self, path, base):
        import sweeps.engines.fused
        return runpy.run_path(path)["powers"](base)  # this starts TensorFlow, so it must follow the fork
"""


@pytest.mark.parametrize("reverse", [False, True])
def test_a_scan_gives_running_sums(reverse):
    x = np.random.default_rng(0).integers(9, size=(6, 2, 3), dtype="uint8")

    def sums(x):
        return backend.scan(lambda total, row: (total + row, (total + row,)), x[0] * 0, x, ["uint8"], reverse)

    total, (running,) = backend.Program(backend.jit(sums))(x)
    order = slice(None, None, -1 if reverse else 1)
    np.testing.assert_array_equal(np.asarray(running)[order], x[order].cumsum(0))
    np.testing.assert_array_equal(total, x.sum(0))


@pytest.mark.skipif(backend.is_gpu(backend.default_device()), reason="a GPU")
def test_a_scan_writes_its_outputs_in_place_on_a_cpu():
    """With our flags an update of a slice copies the whole array, so a scan would take the square of its length."""

    def sums(x):
        return backend.scan(lambda total, row: (total + row, (total, row[:0])), x[0], x, ["float32"] * 2)

    compiled, x = backend.jit(sums), tf.ones((50, 40, 30))
    text = compiled.experimental_get_compiler_ir(x)(stage="optimized_hlo")
    assert " scatter(" in text and " dynamic-update-slice(" not in text
    assert [output.shape for output in compiled(x)[1]] == [(50, 40, 30), (50, 0, 30)]


def test_gradients_that_scatter_compile_with_our_flags():
    """A user's core or encoder may pool, or look rows up."""

    def loss(x):
        return ops.sum(ops.max_pool(ops.take(x, [0, 0, 2], axis=0), 2)), ()

    def gradient(x):
        return backend.gradient(loss, x)[0]

    x = tf.constant(np.random.default_rng(0).random((3, 4, 4, 2), np.float32))
    np.testing.assert_array_equal(backend.jit(gradient)(x), gradient(x))


@pytest.mark.parametrize("reverse", [False, True])
def test_a_scans_gradient_is_that_of_its_steps_written_out(reverse):
    chance = np.random.default_rng(0)
    at = tuple(chance.normal(size=shape).astype("float32") for shape in [(2, 3), (5, 2, 3), (3, 3)])

    def written_out(step, carry, inputs, dtypes, reverse):
        rows = {}
        for t in range(5)[:: -1 if reverse else 1]:
            carry, (rows[t],) = step(carry, tuple(x[t] for x in inputs))
        return carry, (ops.stack([rows[t] for t in range(5)]),)

    def gradient_with(scan):
        def loss(at):
            start, inputs, kernel = at

            def step(carry, row):
                (count, h), (is_kept, x) = carry, row
                h = ops.tanh(ops.where(is_kept, h @ kernel, 0.0) + x / ops.cast(count, "float32"))
                return (count + 1, h), (h * h,)

            (_, last), (rows,) = scan(step, (ops.array(1), start), (inputs > -1, inputs), ["float32"], reverse)
            return ops.sum(last) + ops.sum(rows * inputs), ()

        return backend.Program(backend.jit(lambda at: backend.gradient(loss, at)[0]))(at)

    for found, expected in zip(gradient_with(backend.scan), gradient_with(written_out), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5)
        assert np.abs(expected).max() > 0.1


def test_noise_is_philox_on_either_backend(on_each_backend):
    first_block = np.array([0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8])  # of Random123's known answers
    np.testing.assert_array_equal(on_each_backend("uniform", 0, 0, 0, (4,)), first_block % 2**23 / 2**23)
    counters = np.uint64([range(4), [0] * 4, [70_000] * 4, [1] * 4])
    words = initializers._philox(counters, (2**31 - 1, 0)).T.ravel()[:15].reshape(3, 5)
    np.testing.assert_array_equal(on_each_backend("uniform", 2**31 - 1, 70_000, 1, (3, 5)), words % 2**23 / 2**23)


def test_our_flags_join_the_users(monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", "--xla_dump_to=x --size=1")
    for _ in range(2):
        add_flags(DETERMINISM, "--size=2")
    assert os.environ["XLA_FLAGS"] == "--xla_dump_to=x --size=1 --xla_gpu_deterministic_ops=true"


@pytest.mark.parametrize(
    "use",
    [
        lambda: archs.check_core("none"),
        lambda: archs.load_policy(Path(__file__).with_name("policies_format_1") / "gru"),
    ],
)
def test_checking_a_core_and_loading_a_policy_turn_tensor_float_32_off(use):
    tf.config.experimental.enable_tensor_float_32_execution(True)
    use()
    assert not tf.config.experimental.tensor_float_32_execution_enabled()


def test_a_program_refuses_other_shapes():
    program = backend.Program(backend.trace(lambda x: 2 * x))
    assert np.asarray(program(np.ones(2))).tolist() == [2, 2]
    with pytest.raises(ValueError, match="was traced for"):
        program(np.ones(3))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return compile_cache.shared_folder()


def powers(base):
    """A program with a loop, a branch and a constant."""

    def power(x):
        return backend.loop(lambda i, y: backend.branch(i < 3, lambda: y * base, lambda: y), ops.ones_like(x) * x, 5)

    return float(backend.Program(backend.jit(power))(np.float32(1)))


def test_a_whole_entry_is_loaded_and_a_damaged_one_is_replaced(folder, tmp_path):
    (tmp_path / "served.py").write_text(SERVED)
    with closing(Child("served:Served", tmp_path, import_path=[str(tmp_path), *sys.path])) as child:

        def power_in_a_new_process(base):
            child.call("rewind")
            return child.call("powers", __file__, base)

        child.receive()
        assert power_in_a_new_process(2.0) == 8
        (entry,) = folder.iterdir()
        content, saved = entry.read_bytes(), entry.stat().st_ino
        assert power_in_a_new_process(2.0) == 8 and entry.stat().st_ino == saved
        assert power_in_a_new_process(3.0) == 27  # another program under the same key
        for damaged in (content[:500] + bytes([content[500] ^ 1]) + content[501:], content[:100]):
            entry.write_bytes(damaged)
            assert power_in_a_new_process(2.0) == 8 and zipfile.ZipFile(entry).testzip() is None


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


@pytest.mark.parametrize("convolve", [ops.conv, ops.depthwise_conv])
def test_a_convolution_over_time_costs_its_kernel_at_each_position(convolve):
    x, kernel = np.ones((1, 10, 3), "float32"), np.ones((4, 3, 5), "float32")
    assert backend.count_multiplications(lambda: convolve(x, kernel, padding="same")) == 10 * 4 * 3 * 5
