import os
import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

from archs.graph import GraphFunction
from archs.interface import Interface
from archs.layers import Linear
from archs.network import Inputs, Network
from archs.spec import NetworkSpec
from archs.timeloop import scan_in_place
from archs.weights import using, weights_of
from sweeps import machine
from sweeps.engines import start
from sweeps.engines.fused import compiler
from sweeps.spec import RunConfig, RunSpec

# With the usual emitter each kernel is a module of its own, named after it.
MODULES = """
import os, sys, pathlib
from sweeps.engines.fused import compiler
import tensorflow as tf
for name in ("USUAL_FLAGS", "_DIRECT_FLAGS"):
    setattr(compiler, name, f"--xla_dump_to={sys.argv[1]} {getattr(compiler, name)}")
os.environ["XLA_FLAGS"] = compiler.USUAL_FLAGS + sys.argv[2]
seen = set()
for index, suits in enumerate([False, True, False]):
    with compiler.emitting_directly(suits):
        tf.function(lambda x: tf.tanh(x * (index + 2) + 1), jit_compile=True)(tf.ones(100))
    found = set(pathlib.Path(sys.argv[1]).glob("*tanh_fusion_kernel_module*"))
    print(len(found - seen))
    seen = found
"""


@pytest.mark.skipif(sys.platform != "linux" or bool(machine.visible_gpus()), reason="these are the CPU's flags")
@pytest.mark.parametrize(("own_flags", "modules"), [("", "101"), (" --xla_cpu_ftz=true", "111")])
def test_the_emitter_changes_for_one_program_unless_the_flags_are_the_users(own_flags, modules, tmp_path):
    environment = {key: value for key, value in os.environ.items() if key != "XLA_FLAGS"}
    output = subprocess.check_output([sys.executable, "-c", MODULES, tmp_path, own_flags], env=environment, text=True)
    assert "".join(output.split()) == modules


@pytest.mark.skipif(bool(machine.visible_gpus()), reason="these are the CPU's flags")
@pytest.mark.parametrize(("core", "is_direct"), [("trxl", True), ("lstm", True), ("mingru", False)])
def test_only_a_loop_under_an_automatic_gradient_keeps_the_usual_emitter(core, is_direct):
    train = {"num_envs": 4, "rollout_length": 16, "max_seq_len": 8}
    config = RunConfig(steps=1, env={"id": "CartPole-v1"}, core=core, core_options={"size": 8}, train=train)
    trainer = start(RunSpec(arch="a", env="e", phase="test", trial=0, seed=0, config=config))
    assert trainer.train().replay_error < 1e-4
    assert compiler.suits_direct(trainer.programs.learner.run._traced.graph) == is_direct


def compiled(function, *arguments):
    return GraphFunction(function, compiled=True, first_call=compiler.quickest_emitter)(*arguments)


@pytest.mark.parametrize("dtype", ["float32", "uint8", "bfloat16"])
@pytest.mark.parametrize(("reverse", "count"), [(False, 6), (True, 6), (False, 4)])
def test_a_scan_in_place_gives_running_sums(dtype, reverse, count):
    x = np.random.default_rng(0).integers(9, size=(6, 2, 3, 4))

    def step(total, row):
        return total + row, (total + row, tf.reduce_max(row))

    def sums(x, count):
        return scan_in_place(step, tf.zeros_like(x[0]), x, (x[0], x[0, 0, 0, 0]), reverse, count)

    total, outputs = compiled(sums, tf.cast(x, dtype), tf.constant(count))
    order = slice(None, None, -1 if reverse else 1)
    running, largest = (output.numpy().astype(int)[order][:count] for output in outputs)
    np.testing.assert_array_equal(running, x[order].cumsum(0)[:count])
    np.testing.assert_array_equal(largest, x[order].max((1, 2, 3))[:count])
    np.testing.assert_array_equal(total.numpy().astype(int), running[-1])


def test_a_scatter_adds_up_repeated_rows():
    random = np.random.default_rng(0)
    x, rows = random.standard_normal((50, 7), np.float32), random.integers(5, size=50, dtype="int32")
    found = compiled(lambda x, rows: tf.math.unsorted_segment_sum(x, rows, 5), x, rows)
    np.testing.assert_allclose(found, np.eye(5)[rows].T @ x, atol=1e-5)


@pytest.mark.parametrize(
    ("core", "options"),
    [("gtrxl", {"num_heads": 3, "memory_length": 5}), ("gtrxl", {"memory_length": 260}), ("lstm", {}), ("gru", {})],
)
def test_compiled_gradients_equal_the_plain_ones(core, options):
    """The sizes bring in the table of symbols, tall products and two blocks of attention."""
    keras.utils.set_random_seed(0)
    interface = Interface.of(spaces.Discrete(3), spaces.Discrete(2))
    network = Network(NetworkSpec(interface=interface, core=core, core_options={"size": 24} | options))
    random, shape = np.random.default_rng(0), (64, 4)
    symbols, zeros = random.integers(3, size=(*shape, 1)).astype("float32"), np.zeros(shape, "float32")
    inputs = Inputs((symbols,), zeros[..., None], zeros, random.random(shape) < 0.1)
    inputs, weights = tf.nest.map_structure(tf.constant, (inputs, weights_of(network)))
    _, state = network.unroll(inputs, network.initial_state(shape[1]))

    def gradient(weights, inputs, state):
        with tf.GradientTape() as tape:
            tape.watch(weights.trainable)
            with using(network, weights):
                outputs, _ = network.unroll(inputs, network.refresh(state))
            loss = tf.reduce_mean(tf.sin(outputs.value) + outputs.logits[..., 0])
        return tape.gradient(loss, weights.trainable)

    expected = gradient(weights, inputs, state)
    np.testing.assert_allclose(compiled(gradient, weights, inputs, state), expected, rtol=1e-3, atol=2e-6)


def test_the_compiled_gradients_of_a_tall_product():
    layer = Linear(16, 24)
    random = np.random.default_rng(0)
    x, kernel, upstream = (random.standard_normal(shape, np.float32) for shape in [(128, 16), (16, 24), (128, 24)])

    @tf.function(jit_compile=True, autograph=False)
    def gradients(x, kernel):
        with tf.GradientTape() as tape:
            tape.watch([x, kernel])
            y = layer.matmul(x, kernel)
        return tape.gradient(y, [x, kernel], tf.constant(upstream))

    for found, expected in zip(gradients(x, kernel), (upstream @ kernel.T, x.T @ upstream), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4)
