"""Splitting an iteration of a library that does not time its parts."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

Method = tuple[Any, str]  # an object, and the name of one of its methods


def split_iteration(
    iterate: Callable[[], tuple[int, float]], rollout: Method, env_step: Method
) -> tuple[float, float, float]:
    """Seconds in the environment, in the rest of the rollout, and in the rest of the iteration."""
    with _timing(*rollout) as collecting, _timing(*env_step) as stepping:
        _, seconds = iterate()
    return sum(stepping), sum(collecting) - sum(stepping), seconds - sum(collecting)


@contextmanager
def _timing(owner: Any, name: str) -> Iterator[list[float]]:
    method, seconds = getattr(owner, name), []

    def timed(*args: Any, **kwargs: Any) -> Any:
        started = time.perf_counter()
        result = method(*args, **kwargs)
        seconds.append(time.perf_counter() - started)
        return result

    with patch.object(owner, name, timed):
        yield seconds
