"""Puts a problem that involves several keys on the line of the likeliest one."""

import re

from sweeps.space.layers import Layer
from sweeps.space.problems import KeyPath, Problems
from sweeps.space.values import Distribution


def blame(layer: Layer, message: str, otherwise: KeyPath) -> KeyPath:
    """Where the space sets the key that the message names first."""
    named = [
        (match.start(), setting.origin)
        for path, setting in layer.items()
        if (match := re.search(rf"(?<!\w){re.escape(str(path[-1]))}(?!\w)", message))
    ]
    return min(named, key=lambda each: each[0])[1] if named else otherwise


def report_clash(layer: Layer, message: str, otherwise: KeyPath, problems: Problems) -> None:
    if any(isinstance(setting.value, Distribution) for setting in layer.values()):
        message += " Every combination that the search can draw has to fit."
    problems.add(blame(layer, message, otherwise), message)
