"""The probe's subprocess: answers one JSON question a line. Imports TensorFlow only when asked about a core."""

import json
import os
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from archs.references import code_root
from archs.registry import core_class
from sweeps.envs.copies import compare_copies
from sweeps.envs.make import describe_env
from sweeps.space.fields import check_field, clash, defaults_of, explain, fields_of
from sweeps.space.matching import nearest_size
from sweeps.spec import EnvConfig

LARGEST_SIZE = 8192


def env_facts(env: dict[str, Any]) -> dict[str, Any]:
    config = EnvConfig.model_validate(env)
    facts = vars(describe_env(config)) | vars(compare_copies(config))
    return facts | {key: facts[key].model_dump(mode="json") for key in ("interface", "legacy_interface")}


def core_facts(core: str) -> dict[str, Any]:
    options = _core(core).Options
    return {"keys": list(fields_of(options)), "defaults": defaults_of(options)}


def clean_option(core: str, key: str, value: Any) -> Any:
    return check_field(_core(core).Options, key, value)


def reach(core: str, draws: list[dict[str, Any]]) -> int | None:
    """The furthest that any of the draws sees. Raises ValueError if one does not fit together."""
    core_type = _core(core)
    for options in draws:
        if message := clash(core_type.Options, options):
            raise ValueError(message)
    reaches = [core_type.reach(core_type.Options(**options)) for options in draws]
    return None if None in reaches else max(reaches)


def network_sizes(core: str, network: dict[str, Any]) -> dict[str, int]:
    _core(core)
    import keras

    from archs.network import Network
    from archs.sizes import sizes_of
    from archs.spec import NetworkSpec

    model = network.get("model", {}) | {"orthogonal_gain": None}  # which would compute every matrix
    spec = NetworkSpec.model_validate(network | {"core": core, "model": model})
    # In this scope the weights get shapes but no values, so a large network costs no time or memory.
    with keras.StatelessScope(initialize_variables=False):
        return sizes_of(Network(spec))._asdict()


def match_size(core: str, network: dict[str, Any], target: int) -> tuple[int, int]:
    """The `size` whose network is nearest `target` parameters, and its count."""
    model, options = _core(core).Options, network.get("core_options", {})
    sizes = [size for size in range(1, LARGEST_SIZE + 1) if clash(model, options | {"size": size}) is None]
    if not sizes:
        raise ValueError(clash(model, options | {"size": LARGEST_SIZE}))

    def count(size: int) -> int:
        return network_sizes(core, network | {"core_options": options | {"size": size}})["params"]

    return nearest_size(sizes, count, target)


_QUESTIONS: dict[str, Callable[..., Any]] = {
    question.__name__: question for question in (env_facts, core_facts, clean_option, reach, network_sizes, match_size)
}


def serve() -> None:
    # The user's code may print or read, so the conversation moves off the standard streams.
    requests, replies = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    for line in requests:
        question, arguments = json.loads(line)
        try:
            reply = json.dumps({"value": _QUESTIONS[question](**arguments)})
        except (Exception, SystemExit) as error:
            reply = json.dumps({"error": _describe(error), "unexpected": not isinstance(error, ValueError)})
        print(reply, file=replies, flush=True)


def _core(name: str) -> Any:
    _prepare_tensorflow()
    return core_class(name)


@cache
def _prepare_tensorflow() -> None:
    import tensorflow as tf

    if not tf.executing_eagerly():  # the user's environment has imported RLlib, which turns it off
        tf.compat.v1.enable_v2_behavior()
    with suppress(RuntimeError):  # the user's environment has already started TensorFlow
        tf.config.set_visible_devices([], "GPU")


def _describe(error: BaseException) -> str:
    """The cause, and the line of the user's own code that raised it."""
    own = [frame for frame in traceback.extract_tb(error.__traceback__) if _is_users(Path(frame.filename))]
    return explain(error) + (f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else "")


def _is_users(path: Path) -> bool:
    ours = [Path(__file__).resolve().parents[2] / package for package in ("archs", "sweeps")]
    is_library = "site-packages" in path.parts or any(map(path.is_relative_to, ours))
    return path.is_relative_to(code_root()) and not is_library
