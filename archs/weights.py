"""A network's weights as two flat vectors, so that one compiled program serves any run of that shape."""

import math
import random
from collections.abc import Sequence
from typing import NamedTuple

import keras
import numpy as np
from keras import ops

from archs.backend import Tensor, seed_everything
from archs.layers import named_variables, reshape
from archs.network import Network, has_user_code
from archs.spec import NetworkSpec


class Weights(NamedTuple):
    trainable: Tensor
    frozen: Tensor  # starts with the observation's mean and deviation under `normalize_obs`


def weights_of(network: Network) -> Weights:
    def flat(variables: Sequence[keras.Variable]) -> np.ndarray:
        return np.concatenate([np.zeros(0), *(np.ravel(variable.numpy()) for variable in variables)], dtype="float32")

    return Weights(flat(network.trainable_weights), flat(network.non_trainable_weights))


def flat_shapes(network: Network) -> list[tuple[int]]:
    groups = (network.trainable_weights, network.non_trainable_weights)
    return [(sum(math.prod(variable.shape) for variable in variables),) for variables in groups]


def initial_weights(spec: NetworkSpec, seed: int) -> Weights:
    """Builds a new network, since a Keras initializer draws its seed when it is created."""
    if has_user_code(spec):
        seed_everything(seed)
    else:  # our layers draw from these alone, and seeding TensorFlow would make it prepare every program again
        random.seed(seed)
        np.random.seed(seed)
    return weights_of(Network(spec))


def unflatten(network: Network, weights: Weights) -> tuple[Tensor, ...]:
    """One tensor per weight: the trainable ones, then the others."""
    tensors = []
    for variables, flat in zip((network.trainable_weights, network.non_trainable_weights), weights, strict=True):
        if variables:
            pieces = ops.split(flat, np.cumsum([math.prod(variable.shape) for variable in variables])[:-1].tolist())
            tensors += [reshape(piece, tuple(v.shape)) for v, piece in zip(variables, pieces, strict=True)]
    return tuple(tensors)


def named(network: Network, weights: Weights) -> dict[str, np.ndarray]:
    """Each weight under the attributes that lead to it, as in `towers.0.core.stack.0.projection.kernel`."""
    names = {id(variable): name for name, variable in reversed(list(named_variables(network)))}
    variables = (*network.trainable_weights, *network.non_trainable_weights)
    return {
        names.get(id(variable), f"{variable.name}.{index}"): np.array(tensor)
        for index, (variable, tensor) in enumerate(zip(variables, unflatten(network, weights), strict=True))
    }


def using(network: Network, weights: Weights | tuple[Tensor, ...]) -> keras.StatelessScope:
    """A scope in which the network computes with `weights`, flat or not, and gradients flow to them."""
    tensors = unflatten(network, weights) if isinstance(weights, Weights) else weights
    variables = (*network.trainable_weights, *network.non_trainable_weights)
    return keras.StatelessScope(list(zip(variables, tensors, strict=True)))
