import importlib.util
from pathlib import Path

import pytest

from archs.references import using_code_root


@pytest.fixture(autouse=True)
def user_files():
    """Lets a test name `user_envs.py:...`."""
    with using_code_root(Path(__file__).parent):
        yield


@pytest.fixture
def rllib_examples():
    """Loads one of RLlib's example environments without RLlib, whose import can turn off eager TensorFlow."""

    def load(name):
        folder = Path(importlib.util.find_spec("ray").origin).parent / "rllib/examples/envs/classes"
        spec = importlib.util.spec_from_file_location(name, folder / f"{name}.py")
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module

    return load
