import os
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

from archs.layers import Linear
from sweeps import machine
from sweeps.engines import start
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


@pytest.mark.parametrize(
    ("core", "steps", "is_direct"), [("trxl", 8, True), ("trxl", 256, False), ("mingru", 8, False)]
)
def test_a_loop_over_time_keeps_the_usual_emitter(core, steps, is_direct):
    train = {"num_envs": 4, "rollout_length": steps, "max_seq_len": 8}
    config = RunConfig(steps=1, env={"id": "CartPole-v1"}, core=core, core_options={"size": 8}, train=train)
    trainer = start(RunSpec(arch="a", env="e", phase="test", trial=0, seed=0, config=config))
    assert trainer.train().replay_error < 1e-4
    assert trainer.programs.learner.suits_direct == is_direct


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
