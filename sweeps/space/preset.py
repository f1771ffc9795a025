"""`preset: auto`: settings that suit an unknown task. docs/preset.md has the experiments behind them.

They lie beneath everything that a space sets. Each has its own key as its origin, as if it were a shared setting.
"""

import math
from collections.abc import Mapping
from itertools import count
from typing import Any

from sweeps.engines import ENGINES, STOCK_CORES
from sweeps.envs.inspection import Inspection
from sweeps.envs.random_play import RandomPlay
from sweeps.space.layers import Layer
from sweeps.space.problems import KeyPath
from sweeps.space.values import Distribution, SpaceSetting

Values = dict[KeyPath, Any]

SEARCHED: Values = {
    ("train", "lr"): Distribution("loguniform", (5e-4, 1e-2)),
    ("train", "entropy_coeff"): Distribution("loguniform", (1e-3, 3e-2)),
}
BATCH_KEYS = ("num_envs", "rollout_length", "max_seq_len", "num_minibatches")
LONGEST_GUESS = 128  # steps of memory, where the task's dependency is not known
_WINDOW_UNIT, _SHORTEST_SEQUENCE = 16, 32
_SHORTEST_HORIZON = 50  # in steps, as 1 / (1 - gamma)
_COPIES, _ROLLOUT, _MINIBATCHES = (8, 32), 64, 8  # the fewest and the most copies
_LARGEST_BATCH = 4096  # in steps, unless the fewest copies make more. A larger one leaves a run few updates
_SHORTEST_CUT = 2000  # steps of an evaluation episode
_LARGEST_CODE = 32  # an image of bytes with no larger value holds codes, as MiniGrid's does


def as_layer(values: Values) -> Layer:
    return {path: SpaceSetting(value, path) for path, value in values.items()}


def beneath(own: Layer, values: Values) -> Layer:
    """The values that a cell leaves to the preset, as settings."""
    taken = _taken_keys(own)
    return as_layer({path: value for path, value in values.items() if path not in own and path[-1] not in taken})


def first_guess(core_defaults: Mapping[str, Any]) -> Values:
    """The first trial of a search, and the values without one."""
    attends = "memory_length" in core_defaults  # at the higher rate, attention may never find where to look
    return {("train", "lr"): 1e-3 if attends else 3e-3, ("train", "entropy_coeff"): 0.01}


def memory_span(env: Inspection, play: RandomPlay | None) -> int:
    """How many steps a window or a sequence must hold."""
    # Where episodes may grow, random play says little of a trained policy's.
    longest = env.time_limit or (play.longest_episode if play and not play.pays_for_lasting else math.inf)
    if env.dependency is None:
        return int(min(longest, LONGEST_GUESS))
    # A policy that is still learning may dawdle, and a sequence seldom starts at the cue.
    return int(max(env.dependency + 1, min(2 * env.dependency, longest)))


def sequence_length(env: Inspection, play: RandomPlay | None) -> int:
    return max(power_of_two_above(memory_span(env, play)), _SHORTEST_SEQUENCE)


def fitted(core: str, core_defaults: Mapping[str, Any], env: Inspection, play: RandomPlay | None) -> Values:
    """All that follows from the core and the task, except the batch and the size, which may depend on a draw."""
    span = memory_span(env, play)
    episode = 2 ** round(math.log2(play.episode_length)) if play else span  # rounded, so that chance seldom changes it
    horizon = max(episode // 2, span // 2, env.dependency or 0, _SHORTEST_HORIZON)
    train = {"lr_decay": True, "gamma": 1 - 1 / horizon, "normalize_obs": True, "normalize_reward": True}
    picks_symbols = "memory_length" in core_defaults and play is not None and play.shows_symbols
    train["lambda"] = 0.7 if picks_symbols else 0.9  # noisy advantages hide which step to attend to
    values = first_guess(core_defaults) | {("train", key): value for key, value in train.items()}
    # Before any reward, the mean of ReLUs makes a policy drift to one action, and so stop exploring.
    values["model", "fcnet_activation"] = "tanh"
    if core not in ("none", *STOCK_CORES):  # the previous action is memory, which the floor must not have
        values["model", "prev_actions"] = 1
    holds_bytes = all(field.image_max == 255 for field in env.interface.image_fields)
    if core not in STOCK_CORES and play and holds_bytes and 0 < play.largest_pixel <= _LARGEST_CODE:
        values["model", "image_max"] = play.largest_pixel
    if "memory_length" in core_defaults:
        values["core_options", "memory_length"] = _rounded_up(span, _WINDOW_UNIT)
    if core == "lmu":
        values["core_options", "theta"] = sequence_length(env, play)
    if core == "ffm":
        values["core_options", "horizon"] = max(2 * span, core_defaults["horizon"])
    return values


def episode_bound(env: Inspection, play: RandomPlay | None) -> Values:
    """Without a time limit, a policy that has learnt never to fail would be evaluated for far longer than it trains."""
    if env.time_limit or play is None:
        return {}
    return {("evaluation", "max_episode_steps"): max(power_of_two_above(8 * play.longest_episode), _SHORTEST_CUT)}


def fits_batch(own: Layer) -> bool:
    return not _taken_keys(own).intersection(BATCH_KEYS)


def with_batch(values: Values, wanted_sequence: int | None) -> Values:
    """One draw's values, with the batch keys that it lacks. So a searched value trains just as it would if fixed."""
    if wanted_sequence is None:
        return values
    given = {path[1]: value for path, value in values.items() if path[0] == "train"}
    sequence, rollout, minibatches = (given.get(key) for key in ("max_seq_len", "rollout_length", "num_minibatches"))
    usual_copies = min(max(_LARGEST_BATCH // power_of_two_above(sequence or wanted_sequence), _COPIES[0]), _COPIES[1])
    shares = math.lcm(minibatches or 1, given.get("num_env_runners") or 1)
    copies = given.get("num_envs") or _rounded_up(usual_copies, shares)

    def fits(sequence: int, rollout: int) -> bool:
        sequences, least = copies * (rollout // sequence), given.get("minibatch_sequences")
        return not rollout % sequence and (sequences >= least if least else not sequences % (minibatches or 1))

    if rollout and not sequence:  # the shortest that is long enough, or else the longest
        lengths = [*range(wanted_sequence, 8 * wanted_sequence), *range(wanted_sequence, 0, -1)]
        sequence = next((length for length in lengths if fits(length, rollout)), 1)
    sequence = sequence or wanted_sequence
    rollout = rollout or next(each for each in count(_rounded_up(_ROLLOUT, sequence), sequence) if fits(sequence, each))
    batch = copies, rollout, sequence, minibatches or math.gcd(_MINIBATCHES, copies)
    return values | {("train", key): value for key, value in zip(BATCH_KEYS, batch, strict=True)}


def _taken_keys(own: Layer) -> set[str]:
    """Those that would undo a setting of the cell's own, or that its engine would refuse."""
    taken = {"normalize_reward"} if ("train", "reward_scale") in own else set()
    if ("engine",) in own and (engine := ENGINES.get(own["engine",].value)):
        taken |= engine.reserved_keys({path: setting.samples() for path, setting in own.items()})
    return taken


def power_of_two_above(number: int) -> int:
    return 1 << (number - 1).bit_length()


def _rounded_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple
