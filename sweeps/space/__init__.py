"""Read a space file into cells. Loads neither TensorFlow nor Ray in the calling process."""

from sweeps.space.cell import Cell, Space
from sweeps.space.listing import catalog
from sweeps.space.loading import load_space
from sweeps.space.shipped import shipped_spaces
from sweeps.space.values import Distribution
from sweeps.space.winners import dump_document, winners_document

__all__ = [
    "Cell",
    "Distribution",
    "Space",
    "catalog",
    "dump_document",
    "load_space",
    "shipped_spaces",
    "winners_document",
]
