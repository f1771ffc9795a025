"""Every seed of a sweep, as a function of the space's seed. No cell, count or order of events enters into them."""

import hashlib
import json

HALF = 2**30  # test seeds lie below this and search seeds above, so that none is both
STRIDE = 663_608_943  # odd, so that stepping by it visits every number below HALF before it repeats
SEEDS_PER_TRIAL = 10_007


def derive(*parts: str | int) -> int:
    return int.from_bytes(hashlib.sha256(json.dumps(parts).encode()).digest()[:4])


def for_test(space_seed: int, count: int) -> list[int]:
    start = derive(space_seed, "test")
    return [(start + index * STRIDE) % HALF for index in range(count)]


def for_trial(space_seed: int, trial: int, count: int) -> list[int]:
    start = derive(space_seed, "search") + trial * SEEDS_PER_TRIAL * STRIDE
    return [HALF + (start + index * STRIDE) % HALF for index in range(count)]
