"""gymnax environments, as users write them."""

import gymnax
import jax
import jax.numpy as jnp
from flax import struct
from gymnax.environments import environment, spaces
from gymnax.wrappers.purerl import LogWrapper


@struct.dataclass
class State(environment.EnvState):
    large: jax.Array  # which a float32 could not count in
    key: jax.Array


@struct.dataclass
class Params(environment.EnvParams):
    pay: float = 1.0
    max_steps_in_episode: int = 3


class Counter(environment.Environment):
    """Shows its step count and a random card, and pays the count. Action 1 ends it, and action 2 is forbidden."""

    def __init__(self, cards=4):
        self.cards = cards

    @property
    def default_params(self):
        return Params()

    def reset_env(self, key, params):
        state = State(time=0, large=jnp.int32(2**30), key=key)
        return self.get_obs(state), state

    def step_env(self, key, state, action, params):
        state = state.replace(time=state.time + 1, large=state.large + 1)
        return self.get_obs(state), state, params.pay * (state.large - 2**30) - 99 * (action == 2), action == 1, {}

    def get_obs(self, state, params=None, key=None):
        card = jax.random.randint(state.key, (), 0, self.cards)
        return {"seen": (jnp.float32(state.time), card), "allowed": jnp.array([1, 1, 0])}

    def action_space(self, params):
        return spaces.Discrete(3)

    def observation_space(self, params):
        seen = spaces.Tuple([spaces.Box(0, 9, (1,)), spaces.Discrete(self.cards)])
        return spaces.Dict({"seen": seen, "allowed": spaces.Box(0, 1, (3,))})


def logged(cards=4):
    env = Counter(cards)
    return LogWrapper(env), env.default_params


gymnax.register("Logged-v0", lambda **args: LogWrapper(Counter(**args)))
