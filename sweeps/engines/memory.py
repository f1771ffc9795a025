"""Estimates the memory that a run's arrays take on either engine, and finds the key to lower if it is too much.

The factors count how many copies of each array are alive at the peak. `benchmarks/memory.py` checks them.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from math import ceil, prod
from typing import Any

from archs.interface import Interface
from sweeps.engines import ENGINES, STOCK_CORES
from sweeps.engines.engine import KeyPath
from sweeps.spec import RunConfig

FLOAT_BYTES = 4
EPISODE_BYTES = 200
# A CPU shortcut splits a minibatch into microbatches of about this size, and takes the gradient of one at a time.
MICROBATCH_STEPS, MICROBATCH_SEQUENCES = 512, 16

_COPIES, _LENGTH = ("train", "num_envs"), ("train", "rollout_length")
_NETWORK = (("params",), ("core_options",), ("model",), *((stock.block,) for stock in STOCK_CORES.values()))
# The keys on which each part depends, or their blocks. If none is above its default, the first is named.
KEYS: dict[str, tuple[KeyPath, ...]] = {
    "weights": (("model", "fcnet_hiddens"), *_NETWORK),
    "rollout": (_COPIES, _LENGTH),
    "states": (_COPIES, _LENGTH, *_NETWORK),
    "gradient": (("train", "max_seq_len"), *_NETWORK, _COPIES),
    "environments": (_COPIES,),
    "shuffles": (("train", "num_epochs"), _COPIES, _LENGTH),
    "episodes": (("evaluation", "episodes"),),
}
_USUAL: dict[KeyPath, int] = {("params",): 10_000}  # for a key with no default; a width of 64 otherwise


@dataclass(frozen=True)
class Footprint:
    """The memory that a cell's largest draw needs."""

    draw: dict[str, Any]
    size: int  # bytes
    plain_size: int  # without the CPU shortcuts, one of which saves memory
    advice: str  # the key to lower, with its file and line


def estimate(
    config: RunConfig, interface: Interface, sizes: Mapping[str, int], bytes_per_copy: int, plain: bool
) -> dict[str, int]:
    """The bytes of each part named in `KEYS`. `sizes` are those of `archs.sizes`."""
    train, engine = config.train, ENGINES[config.engine]
    _, at_once = train.minibatches
    if engine.uses_device and not plain:
        fewest = MICROBATCH_SEQUENCES if sizes["is_recurrent"] else 1
        at_once = min(at_once, max(ceil(MICROBATCH_STEPS / train.max_seq_len), fewest))
    acting = train.num_envs * sizes["activations"] // 2
    return {
        "weights": 18 * FLOAT_BYTES * sizes["params"],
        "rollout": train.batch_steps * _bytes_per_step(interface),
        "states": FLOAT_BYTES * sizes["state"] * (3 * engine.states_kept(train) + 6 * train.num_envs + 6 * at_once),
        "gradient": FLOAT_BYTES * max(at_once * train.max_seq_len * sizes["activations"], acting),
        "environments": train.num_envs * bytes_per_copy,
        "shuffles": 3 * FLOAT_BYTES * train.num_epochs * train.sequences,
        "episodes": EPISODE_BYTES * config.evaluation.episodes,
    }


def key_to_lower(parts: dict[str, int], values: Mapping[KeyPath, Any], defaults: Mapping[KeyPath, Any]) -> KeyPath:
    """Of the keys on which the largest part depends, the one whose value is the largest multiple of its default."""
    part = max(parts, key=parts.__getitem__)

    def excess(path: KeyPath) -> float:
        return _largest_number(values[path]) / (_largest_number(defaults.get(path)) or _USUAL.get(path, 64))

    raised = [path for path in values if any(path[: len(key)] == key for key in KEYS[part]) and excess(path) > 1]
    return max(raised, key=excess, default=KEYS[part][0])


def _largest_number(value: Any) -> int:
    if isinstance(value, list | tuple):
        return max(map(_largest_number, value), default=0)
    return value if type(value) is int else 0


def _bytes_per_step(interface: Interface) -> int:
    """The observation, the logits with their noise, and the reward, value, advantage and the like."""
    ((vector,), _), *images = interface.packed_specs
    pixels = sum(prod(shape) * (1 if dtype == "uint8" else FLOAT_BYTES) for shape, dtype in images)
    logits = sum(interface.choice_sizes) + 2 * interface.continuous_size
    return 5 * pixels // 2 + FLOAT_BYTES * (4 * vector + 8 * logits + 60)
