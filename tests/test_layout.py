"""What may import what, and which names the source may use. The layers are in pyproject.toml."""

import ast
import re
import subprocess
import sys
from collections import Counter, defaultdict
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGES = ("archs", "sweeps", "analysis", "memsweep")
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for package in PACKAGES
    for path in (ROOT / package).rglob("*.py")
}
TENSORFLOW = {"tensorflow", "keras", "tf_keras"}
# Modules and attributes that are no more public for having no underscore, and the reverse.
INTERNAL_MODULES = ("ctypes", "unittest", "keras.src", "tensorflow.python", "tensorflow.compiler", "tensorboard.")
INTERNAL_ATTRIBUTES = {"inference_fn", "temporary_state"}
DOCUMENTED = {"_asdict", "_exit", "_field_defaults", "_fields", "_make", "_replace", "_repr_html_", "_repr_png_"}
# All the names that we use and a library does not promise to keep. Look at them first when raising a pinned version.
# `archs/export.py` also calls tf2onnx's `tf_loader`, `tfonnx` and `Select`, to convert without its optimiser.
PRIVATE_NAMES = [
    # Its `call_flat` skips TensorFlow's matching of arguments to traces.
    ("archs/backend/", "inference_fn"),
    # For XLA's `optimization_barrier`.
    ("archs/backend/", "tensorflow.compiler.tf2xla.python"),
    # TensorBoard's other readers of event files load TensorFlow.
    (
        "analysis/importers/",
        "tensorboard.compat.tensorflow_stub tensorboard.compat.proto.event_pb2 tensorboard.util.tensor_util",
    ),
    # Tune has no public way to read what was registered.
    ("sweeps/envs/", "_global_registry"),
    # Nothing public lifts a `TimeLimit` of Gymnasium's.
    ("sweeps/envs/", "_max_episode_steps"),
    # Up to gym 0.19, an id's registered arguments are there.
    ("sweeps/envs/", "_kwargs"),
    # Puts Ray's own files in the sweep's scratch folder.
    ("sweeps/search/", "_temp_dir"),
    # Two of RLlib's experimental settings, and its aliases for keys.
    (
        "sweeps/engines/rllib/",
        "_disable_preprocessor_api _tf_policy_handles_more_than_one_loss _translate_special_keys",
    ),
    # Counts only the weights that train.
    ("sweeps/engines/rllib/", "_grads_and_vars"),
    # IMPALA and APPO learn in the main thread.
    ("sweeps/engines/rllib/", "_place_processed_samples_on_learner_thread_queue _learner_thread"),
    # An algorithm writes no files.
    ("sweeps/engines/rllib/", "_setup_logdir"),
    # `without_ray.py` sets up an algorithm that has no env runners without starting Ray.
    (
        "sweeps/engines/rllib/",
        "_aggregator_actor_manager _create_local_replay_buffer_if_necessary _env_creator "
        "_ignore_ray_errors_on_env_runners _logdir _num_env_runners_dropped_lifetime _policy_class "
        "_remote_config _set_up_metrics _setup _should_create_evaluation_env_runners _tune_trial_id "
        "_worker_manager",
    ),
]


@cache
def nodes_of(path):
    return list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))


def imported_by_name(path):
    """What `import_module` is given as a literal, which import-linter does not see."""
    for node in nodes_of(path):
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("import_module"):
            yield from (argument.value for argument in node.args[:1] if isinstance(argument, ast.Constant))


def imports_of(path):
    """Also those inside functions. `from package import module` counts as the module alone."""
    yield from imported_by_name(path)
    for node in nodes_of(path):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (
                name if (name := f"{node.module}.{each.name}") in MODULES else node.module for each in node.names
            )


def loaded_by(code):
    script = f"import sys\n{code}\nprint(*{{name.partition('.')[0] for name in sys.modules}})"
    return set(subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).splitlines()[-1].split())


def test_a_package_imports_only_what_it_may():
    command = [Path(sys.executable).with_name("lint-imports"), "--no-cache"]
    linted = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert linted.returncode == 0, linted.stdout + linted.stderr
    for package in ("archs", "analysis"):
        for path in (ROOT / package).rglob("*.py"):
            assert all(name.startswith(f"{package}.") for name in imported_by_name(path)), path


def test_no_module_beside_a_script_takes_a_standard_name():
    for folder in ("sweeps", "analysis", "benchmarks"):
        assert not {path.stem for path in (ROOT / folder).iterdir()} & sys.stdlib_module_names - {"__main__"}


def test_importing_the_packages_or_asking_for_help_loads_nothing_slow():
    code = """
import contextlib, analysis, archs, memsweep, sweeps.cli
for command in sweeps.cli.COMMANDS:
    with contextlib.suppress(SystemExit):
        sweeps.cli.main([command, "--help"])
"""
    assert not loaded_by(code) & {*TENSORFLOW, "ray", "pandas", "optuna", "scipy", "matplotlib"}


def test_a_sweeps_caller_loads_neither_tensorflow_nor_ray():
    code = "import sweeps; sweeps.run_sweep({'envs': ['tmaze'], 'archs': {'m': {'core': 'none'}}}, dry_run=True)"
    loaded = loaded_by(code)
    assert "optuna" in loaded and not loaded & {*TENSORFLOW, "ray", "torch"}


def test_a_tune_actor_loads_neither_tensorflow_nor_optuna():
    loaded = loaded_by("import sweeps.search.tune")
    assert "ray" in loaded and not loaded & {*TENSORFLOW, "optuna"}


def test_a_users_own_analysis_module_does_not_hide_ours(tmp_path):
    (tmp_path / "analysis.py").write_text("mine = True")

    def run(code):
        script = f"import sys; sys.path.append({str(ROOT)!r}); {code}"
        return subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)

    assert run("import memsweep, sweeps.cli, analysis.store").returncode == 0
    assert "Rename that module" in run("import analysis, sweeps").stderr


def test_no_modules_import_each_other_in_a_circle():
    TopologicalSorter({name: set(imports_of(path)) for name, path in MODULES.items()}).prepare()


def test_every_import_of_our_own_names_a_module():
    for path in [*MODULES.values(), *(ROOT / "benchmarks").glob("*.py")]:
        assert {name for name in imports_of(path) if name.partition(".")[0] in PACKAGES} <= MODULES.keys(), path


def test_a_core_knows_neither_the_framework_nor_the_shortcuts():
    for path in (ROOT / "archs/cores").glob("*.py"):
        assert not [name for name in imports_of(path) if name.startswith(("tensorflow", "jax", "archs.cpu"))], path
        assert "custom_gradient" not in path.read_text(encoding="utf-8"), path


def test_no_two_classes_share_a_name():
    classes = [node.name for path in MODULES.values() for node in nodes_of(path)[0].body if type(node) is ast.ClassDef]
    assert [name for name, count in Counter(classes).items() if count > 1] == []


def is_private(name):
    return isinstance(name, str) and re.fullmatch(r"_(?!_)\w+", name) is not None and name not in DOCUMENTED


def made_and_used(path):
    """The names that a file defines, as attributes or as columns of a table, and those that it reads."""
    made, used = set(), set()
    for node in nodes_of(path):
        match node:
            case ast.FunctionDef(name=name, decorator_list=decorators):
                made.add(name)
                used |= {name} if any("validator" in ast.unparse(each) for each in decorators) else set()
            case ast.Attribute(ast.Name("self" | "cls"), name, ast.Store()):
                made.add(name)
            case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name), value=ast.expr()):
                made.add(name)
            case ast.Attribute(attr=name, ctx=ast.Load()) | ast.Name(name, ast.Load()):
                used.add(name)
            case ast.Subscript(ast.Name("rows"), ast.Constant(name), ast.Store()):
                made.add(name)
            case ast.Call(ast.Attribute(attr="assign"), keywords=columns):
                made |= {column.arg for column in columns}
    return made, used


def mentioned_names(path):
    for node in nodes_of(path):
        match node:
            case ast.Attribute(attr=name) | ast.Call(
                ast.Name("getattr" | "hasattr" | "setattr"), [_, ast.Constant(name), *_]
            ):
                yield name
            case ast.Call(func, keywords=keywords) if not ast.unparse(func).endswith(".assign"):
                yield from (keyword.arg for keyword in keywords)
            case ast.ClassDef(body=body):
                yield from (each.name for each in body if isinstance(each, ast.FunctionDef))
            case ast.Dict(keys):
                yield from (key.value for key in keys if isinstance(key, ast.Constant))
            case ast.ImportFrom(names=names):
                yield from (alias.name for alias in names)


def family(path):
    """The folder within which our files share private names. A shortcut inherits from a core."""
    return ROOT / "archs" if path.is_relative_to(ROOT / "archs") else path.parent


def private_names_of_libraries():
    """A private name is ours if we both define and read it. Otherwise a library does one of the two."""
    made, used = defaultdict(set), defaultdict(set)
    for path in MODULES.values():
        own = made_and_used(path)
        made[family(path)] |= own[0]
        used[family(path)] |= own[1]
    for path in MODULES.values():
        ours = made[family(path)] & used[family(path)]
        names = {name for name in mentioned_names(path) if is_private(name) or name in INTERNAL_ATTRIBUTES} - ours
        names |= {
            name
            for name in imports_of(path)
            if name.startswith(INTERNAL_MODULES) or any(map(is_private, name.split(".")))
        }
        yield from ((path.parent.relative_to(ROOT).as_posix() + "/", name) for name in names)


def test_every_private_name_of_a_library_is_listed_with_its_reason():
    listed = {(folder, name) for folder, names in PRIVATE_NAMES for name in names.split()}
    assert set(private_names_of_libraries()) == listed
