"""Reads a space file into cells; start at `load.py`. Loads neither a backend nor Ray in the calling process."""

from sweeps.shipped import catalog, shipped_spaces
from sweeps.space.cell import Cell, Space
from sweeps.space.load import build_space, load_space, read_document
from sweeps.space.probe import Probe
from sweeps.space.values import Distribution
from sweeps.space.winners import winners_document
from sweeps.space.yaml import dump_document

__all__ = [
    "Cell",
    "Distribution",
    "Probe",
    "Space",
    "build_space",
    "catalog",
    "dump_document",
    "load_space",
    "read_document",
    "shipped_spaces",
    "winners_document",
]
