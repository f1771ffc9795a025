"""Checks a user's core and encoder before they train, once for each version of their code. For the probe's child."""

import hashlib
import inspect
import json
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import keras

import archs
from archs import backend, compile_cache
from archs.conformance import BrokenContract, CoreUse, check_encoder, check_for_training
from archs.encoder import encoder_class
from archs.local_imports import imported_files, is_library, own_folders, referenced_files
from archs.references import code_root
from archs.registry import CORE_NAMES, core_class
from archs.sizes import inputs_of
from archs.spec import NetworkSpec

_OURS = Path(archs.__file__).resolve().parent


def check_user_code(spec: NetworkSpec) -> None:
    """With the options, the widths and the sequences of this network. Raises ValueError, naming the failed check."""
    model, inputs = spec.model, inputs_of(spec)
    if model.encoder:
        code = _version_of(model.encoder, encoder_class(model.encoder))
        for shape in inputs.of_encoder:
            _check_once(f"The encoder {model.encoder}", (code, shape), partial(check_encoder, model.encoder, shape))
    if spec.core not in CORE_NAMES:
        core_type, options = core_class(spec.core), spec.core_options
        activation = (model.fcnet_last_activation or model.fcnet_activation) if model.fcnet_hiddens else "linear"
        setting = CoreUse(inputs.of_core, spec.max_seq_len, activation)
        given = ", ".join(f"{key}={value}" for key, value in sorted(options.items()))
        name = f"The core {spec.core}" + f" with {given}" * bool(given)
        check = partial(check_for_training, core_type, options, setting)
        _check_once(name, (_version_of(spec.core, core_type), options, setting), check)


def _check_once(name: str, depends_on: Any, check: Callable[[], None]) -> None:
    """A pass is kept as an empty file, named by all that it depended on."""
    key = json.dumps([depends_on, _our_version()], sort_keys=True)
    passed = compile_cache.shared_folder().with_name("checked") / hashlib.sha256(key.encode()).hexdigest()[:32]
    with suppress(OSError):
        if passed.exists():
            return
    keras.utils.clear_session(free_memory=False)  # or Keras would now compute each network that was only measured
    try:
        check()
    except BrokenContract as broken:
        raise ValueError(f"{name} would give wrong scores. {broken}") from None
    except Exception as error:
        where = " ".join(getattr(error, "__notes__", ()))
        cause = f"{type(error).__name__}: {error}".strip(": \n")
        raise ValueError(f"{name} cannot run. {where} It raised {cause}").with_traceback(error.__traceback__) from None
    with suppress(OSError):
        passed.parent.mkdir(parents=True, exist_ok=True)
        passed.touch()


def _version_of(reference: str, found: type) -> list[Any]:
    """It names no folder, since a sweep runs a copy of the code."""
    files = [(path.name, hashlib.sha256(path.read_bytes()).hexdigest()) for path in _files_of(reference, found)]
    return [Path(reference).name, *sorted(files)]


def _files_of(reference: str, found: type) -> set[Path]:
    """The file that a reference names, those of its class and bases, and the local files that these import."""
    folders = own_folders(code_root())
    pending = list(referenced_files(reference, code_root()))
    files: set[Path] = set()
    for base in found.__mro__:
        has_file = hasattr(sys.modules.get(base.__module__), "__file__")  # or else the reference holds its digest
        if has_file and base.__module__.partition(".")[0] not in ("archs", "keras", "tensorflow"):
            path = Path(inspect.getfile(base)).resolve()
            files.update(_package_of(base)) if is_library(path) else pending.append(path)
    while pending:
        if (path := pending.pop().resolve()) not in files:
            files.add(path)
            pending += [each for folder in folders for each in imported_files(path.read_bytes(), path.parent, folder)]
    return files


def _package_of(found: type) -> Iterator[Path]:
    """All the files of an installed class's package, since any of them may have been upgraded."""
    yield Path(inspect.getfile(found))
    for folder in getattr(sys.modules.get(found.__module__.partition(".")[0]), "__path__", ()):
        yield from Path(folder).rglob("*.py")


@cache
def _our_version() -> str:
    libraries = f"{keras.__version__} {backend.NAME} {sys.modules[backend.NAME].__version__} {version('numpy')}"
    sources = b"".join(path.read_bytes() for path in sorted(_OURS.rglob("*.py")))
    return hashlib.sha256(libraries.encode() + sources).hexdigest()
