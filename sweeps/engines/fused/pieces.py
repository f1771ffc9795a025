"""A large minibatch's gradient, as the mean over equal pieces that each fit a CPU's cache."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from archs.network import Network
from archs.timeloop import Tensor, is_compiling_for_cpu

FEWEST_STEPS = 512  # below this, the fixed cost of each kernel outweighs the cache
FEWEST_RECURRENT_SEQUENCES = 16  # a loop over time multiplies only one row for each


class Slope(NamedTuple):
    """Means over some steps, and the largest gap in log-probability among them."""

    gradient: Tensor
    loss: Tensor
    kl: Tensor
    gap: Tensor


def piece_size(network: Network, sequences: int) -> int:
    """How many of a minibatch's sequences to take at a time."""
    if not is_compiling_for_cpu():
        return sequences
    core = network.towers[0].core
    is_recurrent = core.reach(core.options) is None
    fewest = max(-(-FEWEST_STEPS // network.spec.max_seq_len), FEWEST_RECURRENT_SEQUENCES if is_recurrent else 1)
    return next((size for size in range(fewest, sequences) if sequences % size == 0), sequences)


def in_pieces(slope_on: Callable[[Tensor], Slope], pieces: Tensor, weight_shape: tf.TensorShape) -> Slope:
    """Each row of `pieces` names the sequences of one piece."""
    count = pieces.shape[0]
    if count == 1:
        return slope_on(pieces[0])

    def add(index: Tensor, total: Slope) -> tuple[Tensor, Slope]:
        slope = slope_on(pieces[index])
        gradient, loss, kl = (earlier + own / count for earlier, own in zip(total[:3], slope[:3], strict=True))
        return index + 1, Slope(gradient, loss, kl, tf.maximum(total.gap, slope.gap))

    return tf.while_loop(lambda index, _: index < count, add, (0, Slope(tf.zeros(weight_shape), 0.0, 0.0, 0.0)))[1]
