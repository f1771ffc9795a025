"""How much a policy's action depends on the observation k steps back. It asks nothing of the core but its outputs."""

import numpy as np
from keras import ops

from archs import backend
from archs.backend import Tensor
from archs.network import Inputs
from archs.policy import Policy
from archs.weights import using


def dependence(policy: Policy, played: Inputs) -> np.ndarray:
    """For each k from 0, the mean change in the action when the observation k steps back is another episode's.

    `played` is `[T, B]`, and every copy starts an episode at its first step. Each step in turn is swapped with the
    next copy's. All else stays as it was, the earlier actions and rewards and the noise of sampling too. A discrete
    choice changes by 1 or not at all, and a continuous one by its shift as a share of its range.
    """
    network, (length, copies) = policy.network, played.first.shape
    uniform = np.random.default_rng(0).random((length, copies, network.distribution.noise_size), np.float32)
    is_choice = np.arange(policy.spec.interface.action_width) < len(policy.spec.interface.choice_sizes)

    @backend.jit
    def act(observation: tuple[Tensor, ...]) -> Tensor:
        with using(network, policy.weights):
            inputs = Inputs(observation, *map(ops.convert_to_tensor, played[1:]))
            outputs, _ = network.unroll(inputs, network.refresh(network.initial_state(copies)))
        return network.distribution.sample(outputs.logits, network.distribution.shape_noise(uniform))

    usual, episode = np.asarray(act(played.observation)), played.first.cumsum(axis=0)
    totals, counts = np.zeros(length), np.zeros(length)
    for swapped in range(length):
        observation = tuple(part.copy() for part in played.observation)
        for part in observation:
            part[swapped] = np.roll(part[swapped], 1, axis=0)
        actions = np.asarray(act(observation))
        change = np.where(is_choice, actions != usual, np.abs(actions.clip(-1, 1) - usual.clip(-1, 1)) / 2).mean(
            axis=-1
        )
        same_episode = episode[swapped:] == episode[swapped]
        totals[: length - swapped] += (change[swapped:] * same_episode).sum(axis=1)
        counts[: length - swapped] += same_episode.sum(axis=1)
    return totals[counts > 0] / counts[counts > 0]
