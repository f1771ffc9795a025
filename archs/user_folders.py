"""Where memsweep keeps things between commands: by the XDG rules, on every system."""

import os
from pathlib import Path
from typing import Literal

from platformdirs.unix import Unix


def user_folder(kind: Literal["cache", "state"]) -> Path:
    """A user without a home, as in some containers, gets a path that can be neither read nor written."""
    try:
        return getattr(Unix("memsweep"), f"user_{kind}_path")
    except RuntimeError:
        return Path(os.devnull)
