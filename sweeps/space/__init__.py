"""Reads a space file into a Space; start at `load.py`. Loads neither a backend nor Ray in the calling process.

1. `yaml.py` reads the file as plain data, a "document", and `document.py` applies its shorthands and `--set`.
2. `expand.py` makes a Space of Cells from that, by way of `layers.py`, `values.py` and `schema.py`.
3. `build.py` checks and completes each cell, through `environments.py`, `preset.py`, `cores.py` and `checks.py`.
4. `space.py` holds Space and Cell. A cell and a draw give a run's config.

`problems.py` collects what is wrong. `probe.py` runs the user's code in a child process, `inspector.py`.
"""

from sweeps.space.load import SpaceRefused, load_space, stored_space
from sweeps.space.probe import Probe
from sweeps.space.space import Cell, Space
from sweeps.space.values import Distribution
from sweeps.space.winners import winners_document
from sweeps.space.yaml import dump_document

__all__ = [
    "Cell",
    "Distribution",
    "Probe",
    "Space",
    "SpaceRefused",
    "dump_document",
    "load_space",
    "stored_space",
    "winners_document",
]
