"""A minibatch's gradient as the mean over equal microbatches, each small enough for a CPU's cache."""

from archs.network import Network

FEWEST_STEPS = 512  # below this, the fixed cost of each kernel outweighs the cache
FEWEST_RECURRENT_SEQUENCES = 16  # a loop over time multiplies only one row for each


def microbatch_size(network: Network, sequences: int) -> int:
    """How many of a minibatch's sequences to take at a time."""
    core = network.towers[0].core
    is_recurrent = core.reach(core.options) is None
    fewest = max(-(-FEWEST_STEPS // network.spec.max_seq_len), FEWEST_RECURRENT_SEQUENCES if is_recurrent else 1)
    return next((size for size in range(fewest, sequences) if sequences % size == 0), sequences)
