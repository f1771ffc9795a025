"""Finds the files in a folder that a Python file imports, without running it."""

import ast
import os
from collections.abc import Iterator
from pathlib import Path

_OUR_PACKAGES = ("archs", "sweeps", "analysis")


def imported_files(source: bytes, beside: Path, folder: Path) -> Iterator[Path]:
    """Those `beside` the file or in `folder`. Imports inside functions count too."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            modules = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            modules = [".".join(filter(None, [node.module, alias.name])) for alias in node.names]
        else:
            continue
        level = getattr(node, "level", 0)
        for root in [beside.joinpath(*[".."] * (level - 1))] if level else {beside, folder}:
            for module in modules:
                yield from module_files(module, root, is_relative=bool(level))


def module_files(module: str, root: Path, is_relative: bool = False) -> Iterator[Path]:
    """The files under `root` that importing `module` runs."""
    parts = module.split(".")
    if parts[0] in _OUR_PACKAGES and not is_relative:
        return
    for length in range(1, len(parts) + 1):
        stem = root.joinpath(*parts[:length])
        yield from filter(os.path.isfile, [stem / "__init__.py", Path(f"{stem}.py")])
