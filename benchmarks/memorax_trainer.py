"""Memorax's side of `beside_memorax.py`. It runs in Memorax's own Python, and imports nothing of ours.

It prints its parameter count. Then, for each line that it reads, it trains for a moment and prints its speed.
"""

import os
import sys
import time

import flax.linen as nn
import jax
import optax
from memorax import networks
from memorax.algorithms import PPO, PPOConfig
from memorax.environments import environment

WIDTH, HEADS, COPIES, LENGTH = 64, 2, 32, 64
STEPS_A_CALL = 4 * COPIES * LENGTH


def lstm() -> nn.Module:
    return networks.RNN(cell=nn.OptimizedLSTMCell(WIDTH))


def gtrxl() -> nn.Module:
    """One layer of the GTrXL in Memorax's README. Its context must hold a whole rollout."""
    attention = networks.SelfAttention(
        features=WIDTH,
        num_heads=HEADS,
        context_length=LENGTH,
        dtype="float32",
        param_dtype="float32",
        kernel_init=nn.initializers.lecun_normal(),
        bias_init=nn.initializers.zeros,
        positional_embedding=networks.ALiBi(HEADS),
    )
    sublayers = networks.SegmentRecurrence(attention, memory_length=16, features=WIDTH), networks.FFN(features=WIDTH)
    return networks.Stack(blocks=tuple(networks.GatedResidual(networks.PreNorm(each)) for each in sublayers))


def main() -> None:
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})  # before JAX starts its threads
    core = {"lstm": lstm, "gtrxl": gtrxl}[sys.argv[1]]()
    sizes = {"num_envs": COPIES, "num_eval_envs": 1, "num_steps": LENGTH, "num_minibatches": 4, "update_epochs": 4}
    losses = {"gamma": 0.99, "gae_lambda": 0.95, "clip_coef": 0.2, "ent_coef": 0.01, "vf_coef": 0.5}
    config = PPOConfig(name="", normalize_advantage=True, clip_vloss=False, **sizes, **losses)
    encoder = networks.FeatureExtractor(observation_extractor=networks.MLP(features=(WIDTH,)))
    heads = networks.heads.Categorical(2), networks.heads.VNetwork()
    actor, critic = (networks.Network(encoder, core, head) for head in heads)
    optimizer = optax.chain(optax.clip_by_global_norm(0.5), optax.adam(1e-3))
    agent = PPO(config, *environment.make("gymnax::CartPole-v1"), actor, critic, optimizer, optimizer)
    key, state = agent.init(jax.random.key(0))
    for _ in range(2):  # its first call changes some types in the state, so its second compiles again
        key, state, _ = jax.block_until_ready(agent.train(key, state, STEPS_A_CALL))
    print(sum(x.size for x in jax.tree.leaves((state.actor_params, state.critic_params))), flush=True)
    for _ in sys.stdin:
        started = time.perf_counter()
        key, state, _ = jax.block_until_ready(agent.train(key, state, STEPS_A_CALL))
        print(STEPS_A_CALL / (time.perf_counter() - started), flush=True)


if __name__ == "__main__":
    main()
