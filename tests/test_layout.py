"""Which package may import which."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGES = ("archs", "sweeps", "analysis")
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for package in PACKAGES
    for path in (ROOT / package).rglob("*.py")
}
TENSORFLOW = {"tensorflow", "keras", "tf_keras"}
FORBIDDEN = {
    "archs": {"sweeps", "analysis", "ray"},
    "analysis": {"sweeps", "archs", "ray", *TENSORFLOW},
}


def imports_of(path):
    """Also those inside functions, and `import_module` with a literal name."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("import_module"):
            yield from (argument.value for argument in node.args[:1] if isinstance(argument, ast.Constant))


def loaded_by(code):
    script = f"import sys\n{code}\nprint(*{{name.partition('.')[0] for name in sys.modules}})"
    return set(subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).splitlines()[-1].split())


@pytest.mark.parametrize("package", FORBIDDEN)
def test_a_package_imports_only_what_it_may(package):
    sources = sorted((ROOT / package).rglob("*.py"))
    assert len(sources) > 5
    for path in sources:
        imported = {name.partition(".")[0] for name in imports_of(path)}
        assert not imported & FORBIDDEN[package], path


def test_no_module_beside_a_script_takes_a_standard_name():
    for folder in ("sweeps", "analysis", "benchmarks"):
        assert not {path.stem for path in (ROOT / folder).iterdir()} & sys.stdlib_module_names - {"__main__"}


def test_importing_the_packages_or_asking_for_help_loads_nothing_slow():
    code = """
import contextlib, analysis, archs, sweeps.cli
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

    assert run("import sweeps.cli, analysis.store").returncode == 0
    assert "Rename that module" in run("import analysis, sweeps").stderr


def top_level_imports(path):
    """Those that run when the module is imported. `from package import module` counts as the module alone."""
    for node in ast.parse(path.read_text(encoding="utf-8")).body:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                yield name if (name := f"{node.module}.{alias.name}") in MODULES else node.module


def test_no_modules_import_each_other_in_a_circle():
    TopologicalSorter({name: set(top_level_imports(path)) for name, path in MODULES.items()}).prepare()


def test_every_import_of_our_own_names_a_module():
    for path in [*MODULES.values(), *(ROOT / "benchmarks").glob("*.py")]:
        assert {name for name in imports_of(path) if name.partition(".")[0] in PACKAGES} <= MODULES.keys(), path


def test_a_core_knows_neither_the_framework_nor_the_shortcuts():
    for path in (ROOT / "archs/cores").glob("*.py"):
        assert not [name for name in imports_of(path) if name.startswith(("tensorflow", "jax", "archs.cpu"))], path
        assert "custom_gradient" not in path.read_text(encoding="utf-8"), path


def test_no_source_reaches_into_a_library():
    private = ("ctypes", "unittest", "tensorflow.python", "keras.src", "jax._src")
    for path in MODULES.values():
        assert not [name for name in imports_of(path) if name.startswith(private)], path
