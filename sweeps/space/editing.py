"""Changes a document at the places where its settings came from."""

from typing import Any

from sweeps.space.problems import KeyPath


def put(document: dict[str, Any], path: KeyPath, value: Any) -> None:
    parent: Any = document
    for key in path[:-1]:
        if isinstance(parent, dict) and parent.get(key) is None:
            parent[key] = {}
        parent = parent[key]
    parent[path[-1]] = value


def remove(document: dict[str, Any], path: KeyPath) -> None:
    """Also removes the blocks that this leaves empty, short of an architecture or an environment."""
    parents: list[Any] = [document]
    for key in path[:-1]:
        parents.append(parents[-1][key])
    del parents[-1][path[-1]]
    if not parents[-1] and len(path) > 1 and path[-2] in ("train", "model", "rllib_model", "rllib_config"):
        is_a_name = path[:-2] == ("archs",) or path[-3:-2] == ("envs",)
        if not is_a_name:
            remove(document, path[:-1])
