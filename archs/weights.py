"""A network's weights as two flat vectors, so that one compiled program serves any run of that shape."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from archs.backend import Tensor, seed_everything
from archs.layers import reshape
from archs.network import Network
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
    seed_everything(seed)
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
    names = {id(variable): name for name, variable in reversed(list(_variables_under(network)))}
    variables = (*network.trainable_weights, *network.non_trainable_weights)
    return {
        names.get(id(variable), f"{variable.name}.{index}"): np.array(tensor)
        for index, (variable, tensor) in enumerate(zip(variables, unflatten(network, weights), strict=True))
    }


def _variables_under(holder: Any, *path: str) -> Iterator[tuple[str, keras.Variable]]:
    if isinstance(holder, keras.Variable):
        yield ".".join(path), holder
    elif isinstance(holder, list | tuple | keras.Sequential):
        for index, held in enumerate(holder.layers if isinstance(holder, keras.Sequential) else holder):
            yield from _variables_under(held, *path, str(index))
    elif isinstance(holder, keras.layers.Layer):
        # Keras's own lists of what it tracks are private, and so is the attribute behind a stock layer's `kernel`.
        for name, held in vars(holder).items():
            if not name.startswith("_") or isinstance(held, keras.Variable):
                yield from _variables_under(held, *path, name.lstrip("_"))


def using(network: Network, weights: Weights | tuple[Tensor, ...]) -> keras.StatelessScope:
    """A scope in which the network computes with `weights`, flat or not, and gradients flow to them."""
    tensors = unflatten(network, weights) if isinstance(weights, Weights) else weights
    variables = (*network.trainable_weights, *network.non_trainable_weights)
    return keras.StatelessScope(list(zip(variables, tensors, strict=True)))
