import gc
import os
import runpy
import sys
from contextlib import closing
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

from sweeps.backends import BACKENDS, backend_variables
from sweeps.child import Child
from sweeps.search.options import LaunchOptions
from sweeps.search.resources import ResourceRequest
from sweeps.search.sweep import launch
from sweeps.search.training import Runner
from sweeps.search.worker import WorkerState
from sweeps.space import Probe

TESTS = Path(__file__).parent

# The files that need neither a backend nor Ray, and are quick.
FAST = (
    "analysis/test_import*.py",
    "analysis/test_files.py",
    "analysis/test_ranking.py",
    "analysis/test_rules.py",
    "analysis/test_stats.py",
    "analysis/test_store.py",
    "analysis/test_tables.py",
    "archs/test_definitions.py",
    "archs/test_interface.py",
    "archs/test_saved_code.py",
    "sweeps/engines/rllib/test_rllib_support.py",
    "sweeps/envs/test_batch.py",
    "sweeps/envs/test_behaviour.py",
    "sweeps/envs/test_copies.py",
    "sweeps/envs/test_random_play.py",
    "sweeps/envs/test_wrappers.py",
    "sweeps/test_estimate.py",
    "sweeps/test_machine.py",
)

# For JAX. XLA's older code generator takes 40% less time, and these tests' programs are too tiny to need optimising.
QUICK_COMPILING = (
    "--xla_backend_extra_options=xla_cpu_disable_new_fusion_emitters,xla_cpu_disable_slp_vectorizer,"
    "xla_cpu_disable_loop_unrolling --xla_backend_optimization_level=0"
)

gc.set_threshold(50_000)  # tracing makes millions of objects, and little garbage


def pytest_addoption(parser):
    parser.addoption("--fast", action="store_true", help="only the tests that need neither a backend nor Ray")


def pytest_configure(config):
    if not config.getoption("--fast"):
        # Before any test touches TensorFlow, so that its threads and compiler are set up as in a sweep.
        import_module("sweeps.engines.fused")


def pytest_ignore_collect(collection_path, config):
    is_slow = collection_path.name.startswith("test_") and not any(map(collection_path.match, FAST))
    return (config.getoption("--fast") and is_slow) or None


@pytest.fixture(autouse=True, scope="module")
def _fast_tests_load_no_backend(request):
    yield
    assert not request.config.getoption("--fast") or not {"tensorflow", "jax", "ray"} & sys.modules.keys()


@pytest.fixture(autouse=True, scope="session")
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(scope="session")
def _lasting_probe(_private_cache):
    with closing(Probe(TESTS)) as probe:
        yield probe


@pytest.fixture(scope="module")
def one_probe(_lasting_probe):
    """Each new probe imports TensorFlow, so questions that name no file of the user's all go to the same one."""
    ask = Probe.ask

    def shared(probe, question, within=None, **arguments):
        if "folder" in arguments:  # of a saved policy
            arguments["folder"] = str((probe.folder / arguments["folder"]).resolve())
        return ask(probe if ".py" in str(arguments) else _lasting_probe, question, within, **arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Probe, "ask", shared)
        yield


@pytest.fixture(scope="session")
def sweep_in_this_process(tmp_path_factory):
    """Without Ray, which takes longer to start than a small sweep does to train. Returns the runs as assigned."""

    def sweep(space, folder):
        assigned, scratch = [], tmp_path_factory.mktemp("scratch")
        with launch(space, folder, LaunchOptions(), "") as stages:
            scheduler = stages.scheduler
            while job := scheduler.start_job(ResourceRequest("fused", 1, 0, 0), WorkerState()):
                assigned += job.runs
                runner = Runner(job, scratch)
                while scheduler.active:
                    scheduler.record(runner.advance())
        return assigned

    return sweep


@pytest.fixture
def released_noise(monkeypatch):
    """Training draws what the releases drew in NumPy, so a run that one of them began must end as it did there."""
    import tensorflow as tf

    from sweeps.engines.fused.iteration import Iteration, programs_for

    def drawn(method, purpose, draw):
        usual = getattr(Iteration, method)

        def replaced(self, iteration, seed):
            like = usual(self, iteration, seed)
            found = tf.numpy_function(
                lambda *key: draw(np.random.default_rng(np.uint32([*key, purpose])), tuple(like.shape), self.layout),
                [seed, iteration],
                like.dtype,
            )
            return tf.ensure_shape(found, like.shape)

        monkeypatch.setattr(Iteration, method, replaced)

    def order(random, shape, layout):
        sequences = np.arange(layout.minibatches * layout.minibatch_sequences, dtype=np.int32)
        return random.permuted(np.tile(sequences, (layout.num_epochs, 1)), axis=1).reshape(shape)

    drawn("noise", 1, lambda random, shape, _: random.random(shape, np.float32))
    drawn("order", 2, order)
    programs_for.cache_clear()
    yield
    programs_for.cache_clear()


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and "GPU" not in import_module("archs.backend").default_device():
        pytest.skip("needs a GPU")


@pytest.fixture(scope="session")
def on_tensorflow():
    """Calls a method of `on_either_backend.Work` by name."""
    return runpy.run_path(str(TESTS / "on_either_backend.py"))["Work"]().call


@pytest.fixture(scope="session")
def on_jax(_private_cache):
    """The same in a child process."""
    environment = os.environ | {"XLA_FLAGS": QUICK_COMPILING} | backend_variables("jax")
    with closing(
        Child("on_either_backend:Work", environment=environment, import_path=[str(TESTS), *sys.path])
    ) as child:
        child.receive()
        yield child.call


@pytest.fixture(params=BACKENDS)
def on_each_backend(request):
    return request.getfixturevalue(f"on_{request.param}")
