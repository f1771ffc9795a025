import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

import analysis
from analysis.store import STORE_NAME
from sweeps.cli import main


def _functions_of(name):
    return SimpleNamespace(**runpy.run_path(str(Path(__file__).with_name(name))))


@pytest.fixture(scope="session")
def made_up():
    """The store writers of synthetic.py."""
    return _functions_of("synthetic.py")


@pytest.fixture(scope="session")
def write():
    """The log writers of logs.py."""
    return _functions_of("logs.py")


@pytest.fixture
def out(tmp_path_factory):
    return tmp_path_factory.mktemp("out")


@pytest.fixture
def imported(out, capsys):
    """Runs `memsweep import`. Gives the store's scores by cell and what was printed."""

    def run(*arguments, code=0):
        assert main(["import", *map(str, arguments), "--out", str(out)]) == code
        printed = capsys.readouterr()
        found = SimpleNamespace(out=printed.out, err=printed.err)
        if (out / STORE_NAME).exists():
            found.results = analysis.load(out)
            cells = found.results.cells
            found.scores = {cell: sorted(round(float(s), 6) for s in found.results.samples[cell]) for cell in cells}
        return found

    return run
