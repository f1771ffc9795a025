import pytest

# Before any test touches TensorFlow, so that its threads and compiler are set up as in a sweep.
import sweeps.engines.fused  # noqa: F401

# isort: split
from archs.backend import default_device


@pytest.fixture(autouse=True, scope="session")
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and "GPU" not in default_device():
        pytest.skip("needs a GPU")
