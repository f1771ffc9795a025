"""The probe's child process. It imports the user's code, and loads the backend only when asked about a core."""

import json
import os
import traceback
from functools import cache, partial
from pathlib import Path
from typing import Any

from archs.definitions import Contents
from archs.references import code_root, resolve
from archs.registry import CORE_NAMES, core_class
from archs.spec import NetworkSpec
from sweeps.engines import sizing
from sweeps.envs.behaviour import observe
from sweeps.envs.inspection import inspect_env
from sweeps.envs.random_play import play_randomly
from sweeps.envs.task_checks import check_task
from sweeps.envs.tasks import task_class
from sweeps.space.problems import Invalid
from sweeps.space.schema import clean_value, defaults_of, fields_of
from sweeps.spec import EnvConfig, Habits


class Inspector:
    def __init__(self, log: str) -> None:
        """Whatever the user's code prints goes to the file `log`."""
        os.environ.update(TF_CPP_MIN_LOG_LEVEL="3", JAX_PLATFORMS="cpu")
        with Path(log).open("ab") as file:
            os.dup2(file.fileno(), 1)
            os.dup2(file.fileno(), 2)

    def answer(self, request: str) -> str:
        question, arguments = json.loads(request)
        try:
            return json.dumps({"value": getattr(self, question)(**arguments)})
        except (Exception, SystemExit) as error:
            invalid = Invalid.of(error)
            message = f"{invalid}{_place_in_user_code(error)}"
            return json.dumps({"error": message, "loc": invalid.loc, "unexpected": not isinstance(error, ValueError)})

    def env_facts(self, env: dict[str, Any]) -> dict[str, Any]:
        return inspect_env(EnvConfig.model_validate(env)).model_dump(mode="json")

    def behaviour(self, env: dict[str, Any], shares_a_process: bool) -> dict[str, Any]:
        return observe(EnvConfig.model_validate(env), shares_a_process).model_dump(mode="json")

    def digest(self, reference: str) -> str:
        found = resolve(reference)
        return Contents(home=found.__module__).digest(found)

    def is_task(self, env_id: str) -> bool:
        """Whether it is a `sweeps.Task` that someone wrote, and so has that contract to keep."""
        task = task_class(env_id)
        return task is not None and not task.needs_jax

    def check_task(self, env: dict[str, Any]) -> None:
        _prepare_backend()
        try:
            check_task(env["id"], **env.get("args", {}))
        except AssertionError as error:
            raise ValueError(f"{env['id']}: {error}").with_traceback(error.__traceback__) from None

    def check_saved_policy(self, folder: str, network: dict[str, Any]) -> None:
        _prepare_backend()
        from archs.policy import check_start

        check_start(code_root() / folder, NetworkSpec.model_validate(network))

    def saved_network(self, folder: str) -> dict[str, Any]:
        description = json.loads((code_root() / folder / "policy.json").read_bytes())
        return NetworkSpec(**description["network"]).model_dump(mode="json")

    def random_play(
        self, env: dict[str, Any], step_limit: int, seconds: float, habits: dict[str, bool], patience: float
    ) -> Any:
        play = play_randomly(EnvConfig.model_validate(env), step_limit, seconds, Habits(**habits), patience)
        return play.model_dump(mode="json") if play else None

    def core_facts(self, core: str) -> dict[str, Any]:
        options = _load_core(core).Options
        return {"keys": list(fields_of(options)), "defaults": defaults_of(options)}

    def clean_option(self, core: str, key: str, value: Any) -> Any:
        return clean_value(_load_core(core).Options, key, value)

    def reaches(self, core: str, draws: list[dict[str, Any]], any_size: bool = False) -> list[int | None]:
        """How many steps back each of the draws can see. Raises if the options of one do not fit together."""
        core_type = _load_core(core)
        sized = (sizing.with_a_size(core_type.Options, options) if any_size else options for options in draws)
        return [core_type.reach(core_type.Options.model_validate(options)) for options in sized]

    def network_sizes(self, core: str, network: dict[str, Any]) -> dict[str, int]:
        """Raises if the user's core or encoder cannot be trained rightly in this network."""
        _prepare_backend()
        spec = NetworkSpec.model_validate(network | {"core": core})
        if core in CORE_NAMES and not spec.model.encoder:
            return sizing.measure(spec)
        from sweeps.space.user_cores import check_user_code

        if os.environ["KERAS_BACKEND"] == "jax":
            _check_on_jax(spec)
        sizes = sizing.measure(spec)
        check_user_code(spec)
        return sizes

    def match_size(self, core: str, network: dict[str, Any], target: int) -> tuple[int, int]:
        _prepare_backend()
        spec = NetworkSpec.model_validate(network | {"core": core})
        try:
            return sizing.match_size(spec, target)
        except Exception:
            if os.environ["KERAS_BACKEND"] == "jax":  # which may be why it refuses every size
                _check_on_jax(spec)
            raise

    def close(self) -> None:
        """`Child` calls this when the parent has gone."""


def _load_core(name: str) -> Any:
    _prepare_backend()
    return core_class(name)


@cache
def _prepare_backend() -> None:
    from archs.backend import prepare_for_inspection

    prepare_for_inspection()


def _check_on_jax(spec: NetworkSpec) -> None:
    """A core that was written under TensorFlow may call it directly. Tracing shows that, and computes nothing."""
    import keras

    from archs import backend
    from archs.network import Network
    from archs.sizes import blank_pass

    try:
        with keras.StatelessScope(initialize_variables=False):
            backend.dry_run(partial(blank_pass, Network(spec), spec.max_seq_len, 1))
    except Exception as error:
        what = f"The core {spec.core}" + f" or the encoder {spec.model.encoder}" * bool(spec.model.encoder)
        cause = traceback.format_exception_only(error)[0].splitlines()[0]
        raise ValueError(
            f"{what} does not run on JAX. Write it with keras.ops and archs.scan alone, or leave out "
            f"--backend jax and any gymnax environment. It raised {cause}"
        ).with_traceback(error.__traceback__) from None


def _place_in_user_code(error: BaseException) -> str:
    """The innermost line of the user's own files that the error passed through, in brackets; empty if there is none."""
    ours = [Path(__file__).resolve().parents[2] / package for package in ("archs", "sweeps")]
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        path = Path(frame.filename)
        is_library = "site-packages" in path.parts or any(map(path.is_relative_to, ours))
        if path.is_relative_to(code_root()) and not is_library:
            return f" ({path.name}, line {frame.lineno})"
    return ""
