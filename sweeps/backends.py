"""The backends by name, for a process that starts others on one but must not load it itself."""

from importlib.util import find_spec
from typing import Literal, get_args

from analysis.errors import InputError

Backend = Literal["tensorflow", "jax"]
BACKENDS: tuple[Backend, ...] = get_args(Backend)
DEFAULT_BACKEND: Backend = "tensorflow"

_EXTRAS = {"tensorflow": ".", "jax": ".[jax]"}
_GPU_EXTRAS = {"tensorflow": ".[gpu]", "jax": ".[jax-gpu]"}


def backend_variables(backend: Backend) -> dict[str, str]:
    """The environment variables that make a new process use this backend."""
    return {"KERAS_BACKEND": backend}


def check_backend(backend: str) -> None:
    if backend not in BACKENDS:
        raise InputError(f"There is no backend '{backend}'. Choose {' or '.join(BACKENDS)}.")
    if not find_spec(backend):
        raise InputError(f"The {backend} backend is not installed. In the checkout, run {install_command(backend)}")


def install_command(backend: str, gpu: bool = False) -> str:
    return f"pip install '{(_GPU_EXTRAS if gpu else _EXTRAS)[backend]}'"
