"""Classes and functions that no file holds, as in a notebook's cells. Each gets a reference, `defined-DIGEST:Name`.

The digest covers the code and every value that it uses, so an edit gives another reference, and so other runs. The
object itself is pickled into a temporary folder that ends with the process that defined it. That process's children
read it there, and nowhere else: a results folder holds only the reference.
"""

import atexit
import dis
import hashlib
import inspect
import json
import os
import pickle
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

FOLDER_VARIABLE = "MEMSWEEP_DEFINITIONS"  # an environment variable, so that a notebook's `!memsweep` finds them too
_LOCATION = re.compile(r"defined-[0-9a-f]{12}")
# What Python, abc and pydantic add to a class. It differs between processes, or changes as the class is used.
_BOOKKEEPING = re.compile(
    r"_abc_impl|__(dict|weakref|module|doc|firstlineno|slotnames|signature|annotat\w+|pydantic_(?!fields__)\w+)__"
)
_CODE_FIELDS = ("code", "consts", "names", "varnames", "freevars", "argcount", "kwonlyargcount", "exceptiontable")

_defined_here: dict[str, Any] = {}  # by location


def is_definition(location: str) -> bool:
    """`location` is a reference's part before the colon."""
    return _LOCATION.fullmatch(location) is not None


def name_of(found: Any) -> str:
    """A lambda is called after the innermost class or function that it calls."""
    if isinstance(found, partial):
        return name_of(found.func)
    name = getattr(found, "__name__", type(found).__name__)
    if name == "<lambda>":
        used = inspect.getclosurevars(found)
        called = [
            key for key, value in {**used.globals, **used.nonlocals}.items() if callable(value) and key != "partial"
        ]
        return called[-1] if called else "lambda"
    return name if name.isidentifier() else "factory"


def is_importable(found: Any) -> bool:
    """Whether another process that imports its module finds this class or function under its name."""
    module = getattr(found, "__module__", None)
    holder: Any = sys.modules.get(module) if module and module != "__main__" else None
    for name in getattr(found, "__qualname__", "").split("."):
        holder = getattr(holder, name, None)
    return holder is found or (module == "builtins" and isinstance(found, type))


def define(found: Any) -> str:
    """Its reference. Raises ValueError if it cannot be sent to another process."""
    contents, name = Contents(), name_of(found)
    try:
        location = f"defined-{contents.digest(found)}"
        pickled = cloudpickle.dumps({name: found})
    except Exception as error:
        through = " through " + ", then ".join(f"`{each}`" for each in contents.trail) if contents.trail else ""
        raise ValueError(
            f"{name} cannot be sent to the workers{through}: {error}. Create that value inside {name}, or move both "
            "to a .py file."
        ) from error
    if not os.path.isdir(os.environ.get(FOLDER_VARIABLE, "")):  # noqa: PTH112 (pathlib's takes "" for this folder)
        os.environ[FOLDER_VARIABLE] = tempfile.mkdtemp(prefix="memsweep")
        atexit.register(shutil.rmtree, os.environ[FOLDER_VARIABLE], ignore_errors=True)
    for suffix, content in ((".pickle", pickled), (".json", json.dumps(sorted(contents.modules)).encode())):
        draft = Path(os.environ[FOLDER_VARIABLE], f"{location}.{os.getpid()}")
        draft.write_bytes(content)
        draft.replace(draft.with_suffix(suffix))
    _defined_here[location] = found
    return f"{location}:{name}"


def require(references: Iterable[str], are_stored: bool = False) -> None:
    """Raises ValueError unless the definitions among these are at hand, or `__main__` has made the same ones again.

    What this process defined may have changed by the time that a stored sweep or policy asks for it.
    """
    for location, _, name in (reference.rpartition(":") for reference in references):
        if is_definition(location) and not _read(f"{location}.pickle"):
            define(_find(location, name))
        elif are_stored and location in _defined_here:
            _defined_here[location] = _find(location, name)


def load(location: str) -> ModuleType:
    """A module that holds the definition under its name."""
    module = ModuleType(location)
    if location in _defined_here:  # here, unpickling a class would overwrite the methods of the user's own
        setattr(module, name_of(_defined_here[location]), _defined_here[location])
    else:
        vars(module).update(_unpickled(location))
    return module


def modules_used(location: str) -> list[str]:
    return json.loads(_read(f"{location}.json") or "[]")


def pickles_of(references: Iterable[str]) -> dict[str, bytes]:
    """For `adopt`, in a worker that may be on another machine."""
    locations = filter(is_definition, (reference.rpartition(":")[0] for reference in references))
    return {f"{location}.pickle": _read(f"{location}.pickle") for location in locations}


def adopt(pickles: Mapping[str, bytes], folder: Path) -> None:
    """From now on, this process and its children find definitions in `folder`, if it has been given any."""
    for name, content in pickles.items():
        folder.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)
    if folder.is_dir():
        os.environ[FOLDER_VARIABLE] = str(folder)


def _read(name: str) -> bytes:
    with suppress(KeyError, FileNotFoundError):
        return Path(os.environ[FOLDER_VARIABLE], name).read_bytes()
    return b""


@cache
def _unpickled(location: str) -> dict[str, Any]:
    if not (pickled := _read(f"{location}.pickle")):
        raise ValueError(f"{location} was made in a notebook or a script, and only that process has it. Run it there.")
    return pickle.loads(pickled)


def _find(location: str, name: str) -> Any:
    of_main = [
        each for each in vars(sys.modules["__main__"]).values() if isinstance(each, type | FunctionType | partial)
    ]
    namesakes = [each for each in [*filter(None, [_defined_here.get(location)]), *of_main] if name_of(each) == name]
    for found in namesakes:
        with suppress(Exception):  # whatever cannot be pickled is not the one
            if location == f"defined-{Contents().digest(found)}":
                return found
    if namesakes:
        raise ValueError(f"{name}, or a value that it uses, has changed since the sweep. Define it as it was then.")
    raise ValueError(
        f"{name} was defined in a notebook or a script, and a results folder keeps no copy of it. Define it again as "
        "it was, and in that same process call run_sweep, compare or load_policy."
    )


class Contents:
    """Walks all that a pickle of an object would hold. The pickle's own bytes differ each time that a cell is run.

    What the module `home` defines is read like that of `__main__`, and not taken by its name.
    """

    def __init__(self, home: str = "__main__") -> None:
        self.modules: set[str] = set()  # those that it imports
        self.trail: list[str] = []  # the global variables that lead to the object being read
        self._home = home
        self._seen: dict[int, tuple[str, Any]] = {}  # with the object, so that no other takes its id

    def digest(self, found: Any) -> str:
        return hashlib.sha256(self._text(found).encode()).hexdigest()[:12]

    def _text(self, found: Any) -> str:
        if found is None or type(found) in (bool, int, float, complex, str):
            return ascii(found)
        if type(found) in (bytes, bytearray):
            return hashlib.sha256(found).hexdigest()
        if id(found) not in self._seen:
            self._seen[id(found)] = f"enclosing {getattr(found, '__qualname__', '')}", found  # in a cycle
            parts = [self._text(part) for part in self._parts(found)]
            text = f"{type(found).__name__}({','.join(sorted(parts) if type(found) in (set, frozenset) else parts)})"
            self._seen[id(found)] = hashlib.sha256(text.encode()).hexdigest(), found
        return self._seen[id(found)][0]

    def _parts(self, found: Any) -> Iterable[Any]:
        if type(found) in (list, tuple, set, frozenset):
            return found
        if type(found) is dict:
            return found.items()
        if isinstance(found, ModuleType):
            self.modules.add(found.__name__)
            return [found.__name__]
        if isinstance(found, type | FunctionType) and found.__module__ != self._home and is_importable(found):
            self.modules.add(found.__module__)
            return [found.__module__, found.__qualname__]
        if isinstance(found, type):
            own = {key: value for key, value in sorted(vars(found).items()) if not _BOOKKEEPING.fullmatch(key)}
            return [found.__name__, found.__bases__, own]
        if isinstance(found, FunctionType):
            return self._of_function(found)
        if isinstance(found, CodeType):  # without its file and its lines
            return [getattr(found, f"co_{field}") for field in _CODE_FIELDS]
        if type(found).__module__.startswith(("gymnasium.spaces.", "gym.spaces.")):  # `sample` changes its generator
            return [type(found), {key: value for key, value in vars(found).items() if "random" not in key}]
        reduce = cloudpickle.Pickler.dispatch_table.get(type(found))
        reduced = reduce(found) if reduce else found.__reduce_ex__(4)
        if not isinstance(reduced, str):
            return [list(part) if isinstance(part, Iterator) else part for part in reduced]
        if (module := getattr(found, "__module__", None)) in ("__main__", self._home):
            raise TypeError(f"cannot pickle '{type(found).__name__}' object")  # pickle would send only its name
        self.modules.add(module or "builtins")
        return [module, reduced]

    def _of_function(self, function: FunctionType) -> Iterator[Any]:
        yield from (function.__name__, function.__code__, function.__defaults__, function.__kwdefaults__)
        yield from (function.__closure__, vars(function))
        for step in _instructions(function.__code__):
            if step.opname == "IMPORT_NAME":
                self.modules.add(step.argval)
            elif step.opname.endswith("_GLOBAL") and step.argval in function.__globals__:
                self.trail.append(step.argval)
                yield step.argval, function.__globals__[step.argval]
                self.trail.pop()


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)
