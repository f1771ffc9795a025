"""How much arithmetic training a network needs."""

from functools import lru_cache, partial

from archs import backend, cpu
from archs.sizes import blank_pass
from archs.spec import NetworkSpec
from sweeps.spec import TrainConfig


def flops_per_step(spec: NetworkSpec, train: TrainConfig, shortcuts: frozenset[str] = frozenset()) -> float:
    """The products that one environment step costs: one forward pass to act, and three passes' worth per epoch.

    A product of the weights alone, such as a table of symbols, does not grow with the batch, and is shared by a rollout
    or a minibatch.
    """
    count, sequences = train.minibatches
    steps, passes = sequences * train.max_seq_len, 3 * train.num_epochs * count
    each_step, shared = _multiplications(spec.model_dump_json(), steps, shortcuts)
    return 2 * (each_step * (train.batch_steps + passes * steps) + shared * (1 + passes)) / train.batch_steps


@lru_cache(maxsize=1)  # a cell's seeds come one after another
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
