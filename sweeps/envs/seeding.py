"""Seeds the random generators that an environment may draw from besides the one that `reset` seeds."""

import random
from typing import Any

import numpy as np

from sweeps.envs.wrapper_chain import spaces_of

_CONSTRUCTION, _SPACES = range(2)


def seed_globals(seed: int) -> None:
    """Some environments, POPGym's among them, draw from the global generators and ignore their own."""
    random.seed(seed)
    np.random.seed(seed % 2**32)


def seed_construction(seed: int, copy: int) -> None:
    """An environment may draw its level in its constructor, so no two copies may be built from the same state."""
    seed_globals(_stream(seed, copy, _CONSTRUCTION).generate_state(1).item())


def seed_spaces(env: Any, seed: int, copy: int) -> None:
    """`Space.sample` has a generator of its own."""
    spaces = list(spaces_of(env))
    for space, own_seed in zip(spaces, _stream(seed, copy, _SPACES).generate_state(len(spaces)).tolist(), strict=True):
        space.seed(own_seed)


def _stream(seed: int, copy: int, purpose: int) -> np.random.SeedSequence:
    return np.random.SeedSequence(seed, spawn_key=(copy, purpose))
