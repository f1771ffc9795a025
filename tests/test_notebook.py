"""examples/notebook.ipynb, in a real kernel, and then what a user might do next."""

import os
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import analysis
import archs
import memsweep
import sweeps
from sweeps.cli import main

ROOT = Path(__file__).parents[1]
AGAIN = 'memsweep.run_sweep(space, "results/notebook", cpus=1, report=False, summary=False);'
EDITED = """
space["envs"][0]["id"], space["archs"] = Recall, ["none"]
try:
    memsweep.run_sweep(space, "results/notebook", dry_run=True)
except memsweep.InputError as error:
    print(error)
"""


def shown(cell):
    return "".join(each.get("text") or each.get("data", {}).get("text/plain", "") for each in cell.outputs)


def test_the_notebook_runs_resumes_and_notices_an_edit(tmp_path, monkeypatch, capsys):
    notebook = nbformat.read(ROOT / "examples/notebook.ipynb", as_version=4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    _, env, core, sweep, _, policy, table, figure = cells
    space = sweep.source.partition("result =")[0]
    again = nbformat.v4.new_code_cell("\n".join([env.source, core.source, space, AGAIN]))
    edited = nbformat.v4.new_code_cell(env.source.replace("uniform(-1, 1)", "uniform(0, 1)") + EDITED)
    notebook.cells += [again, edited]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    for variable in ("IPYTHONDIR", "JUPYTER_DATA_DIR"):
        monkeypatch.setenv(variable, str(tmp_path / variable))
    NotebookClient(notebook).execute()

    results = analysis.load("results/notebook")
    scores = results.table("scores").set_index("arch")["mean"]
    assert scores["Trace"] > 0.9 and scores["none"] < 0.65
    assert "8 of 8 runs to do" in shown(sweep) and "The answer" in sweep.outputs[-1].data["text/html"]
    assert shown(policy).endswith("It named 20 of 20 cues.\n")
    assert r"\begin{tabular}" in shown(table) and "Trace" in shown(table)
    assert "image/png" in figure.outputs[-1].data
    assert "0 of 8 runs to do" in shown(again)
    assert "does not match" in shown(edited) and "env.id: was" in shown(edited)

    # This process is a later one.
    saved = Path("results/notebook", results.seeds_of("Trace", "Recall").policy.iloc[0])
    with pytest.raises(ValueError, match=r"Trace was defined in a notebook or a script.* Define it again"):
        archs.load_policy(saved)
    for command in (["resume", "results/notebook", "--code", "."], ["evaluate", str(saved)]):
        assert main(command) == 2 and "was defined in a notebook or a script" in capsys.readouterr().err
    assert not list(Path("results").rglob("*.pickle"))


def test_memsweep_has_every_public_name_and_is_the_command():
    for package in (sweeps, archs, analysis):
        assert all(getattr(memsweep, name) is getattr(package, name) for name in package.__all__)
    assert all(hasattr(memsweep, name) for name in dir(memsweep)) and not hasattr(memsweep, "Child")
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    ended = subprocess.run([sys.executable, "-m", "memsweep", "lst"], env=environment, capture_output=True, text=True)
    assert ended.returncode == 2 and "Did you mean 'list'?" in ended.stderr
