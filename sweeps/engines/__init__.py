"""Engines train one RunSpec. Importing this package does not load TensorFlow."""

from importlib import import_module

from sweeps.engines.protocol import Trainer
from sweeps.spec import RunSpec

_ENGINES = {"fused": "sweeps.engines.fused.trainer", "rllib": "sweeps.engines.rllib.trainer"}


def start(spec: RunSpec, checkpoint: bytes | None = None) -> Trainer:
    """A trainer at the start of the run, or where `checkpoint` was taken."""
    return import_module(_ENGINES[spec.config.engine]).start(spec, checkpoint)
