"""A network's weights as two flat vectors, so that one compiled program serves any run of that shape."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import keras
import numpy as np
from keras import ops

from archs.network import Network
from archs.spec import NetworkSpec
from archs.timeloop import Tensor


class Weights(NamedTuple):
    trainable: Tensor
    frozen: Tensor  # starts with the observation's mean and deviation under `normalize_obs`


def weights_of(network: Network) -> Weights:
    def flat(variables: Sequence[keras.Variable]) -> np.ndarray:
        return np.concatenate([np.zeros(0), *(np.ravel(variable.numpy()) for variable in variables)], dtype="float32")

    return Weights(flat(network.trainable_weights), flat(network.non_trainable_weights))


def initial_weights(spec: NetworkSpec, seed: int) -> Weights:
    """Builds a new network, since a Keras initializer draws its seed when it is created."""
    keras.utils.set_random_seed(seed)
    return weights_of(Network(spec))


def using(network: Network, weights: Weights) -> keras.StatelessScope:
    """A scope in which the network computes with `weights`, and gradients flow to them."""
    pairs = []
    for variables, flat in zip((network.trainable_weights, network.non_trainable_weights), weights, strict=True):
        if variables:
            pieces = ops.split(flat, np.cumsum([math.prod(variable.shape) for variable in variables])[:-1].tolist())
            for variable, piece in zip(variables, pieces, strict=True):
                pairs.append((variable, ops.reshape(piece, tuple(variable.shape))))
    return keras.StatelessScope(pairs)
