"""What `memsweep list` shows. Does not import TensorFlow."""

import ast
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from archs import registry
from sweeps.envs.tasks import TASKS
from sweeps.space.shipped import header, shipped_files


@dataclass(frozen=True)
class Catalog:
    spaces: list[tuple[str, str, str]]  # name, question, cost
    cores: list[tuple[str, str]]  # name, summary
    tasks: list[tuple[str, str]]


def catalog() -> Catalog:
    return Catalog(
        spaces=[(name, *header(path)) for name, path in shipped_files().items()],
        cores=[(name, _core_summary(name)) for name in registry.CORE_NAMES],
        tasks=[(name, _first_line(task.__doc__)) for name, task in TASKS.items()],
    )


def _core_summary(name: str) -> str:
    """Reads the class's docstring from its source, because importing it would load TensorFlow."""
    module, _, class_name = registry.CORES[name].partition(":")
    spec = find_spec(f"archs.cores.{module}")
    assert spec is not None and spec.origin is not None
    classes = [node for node in ast.parse(Path(spec.origin).read_bytes()).body if isinstance(node, ast.ClassDef)]
    return next(_first_line(ast.get_docstring(node)) for node in classes if node.name == class_name)


def _first_line(docstring: str | None) -> str:
    return (docstring or "").strip().partition("\n")[0]
