"""What a network costs: the arithmetic of training it, and the state and the time of acting with it."""

import time
from functools import lru_cache, partial

import numpy as np

from archs import backend, cpu
from archs.policy import Policy
from archs.sizes import blank_pass, sizes_of
from archs.spec import NetworkSpec
from sweeps.spec import TrainConfig

LATENCY_STEPS = 30
_acting_costs: dict[str, dict[str, float]] = {}


def flops_per_step(spec: NetworkSpec, train: TrainConfig, shortcuts: frozenset[str] = frozenset()) -> float:
    """The products that one environment step costs: one forward pass to act, and three passes' worth per epoch.

    A product of the weights alone, such as a table of symbols, does not grow with the batch, and is shared by a rollout
    or a minibatch.
    """
    count, sequences = train.minibatches
    steps, passes = sequences * train.max_seq_len, 3 * train.num_epochs * count
    each_step, shared = _multiplications(spec.model_dump_json(), steps, shortcuts)
    return 2 * (each_step * (train.batch_steps + passes * steps) + shared * (1 + passes)) / train.batch_steps


@lru_cache(maxsize=64)
def _multiplications(spec_json: str, steps: int, shortcuts: frozenset[str]) -> tuple[float, int]:
    """Those of each step of a forward pass, and those that its steps share."""
    network = cpu.build_network(NetworkSpec.model_validate_json(spec_json), shortcuts)
    core = network.towers[0].core
    # Plain attention on a single step projects its whole memory again, which a sequence does only once.
    length = 1 if shortcuts or not core.reach(core.options) else network.spec.max_seq_len
    once, twice = (
        backend.count_multiplications(partial(blank_pass, network, length, n * steps // length)) for n in (1, 2)
    )
    return (twice - once) / steps, 2 * once - twice


def acting_cost(policy: Policy) -> dict[str, float]:
    """For one copy of the environment. Acting compiles a program of its own, so a process times each network once."""
    key = policy.spec.model_dump_json()
    if key not in _acting_costs:
        observation = tuple(np.ones((1, *shape), dtype) for shape, dtype in policy.spec.interface.packed_specs)
        policy.begin(1, 0, False)
        times = []
        for step in range(LATENCY_STEPS):
            policy.step(observation, np.zeros(1, np.float32), np.array([step == 0]))
            times.append(time.perf_counter())
        _acting_costs[key] = {"state_size": sizes_of(policy.network).state, "latency": float(np.median(np.diff(times)))}
    return _acting_costs[key]
