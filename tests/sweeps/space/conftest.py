import textwrap
from contextlib import closing

import pytest

from analysis.errors import InputError
from sweeps.space import Probe
from sweeps.space.load import build_space, read_document


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("spaces").resolve()


@pytest.fixture(scope="session")
def probe(folder, tmp_path_factory):
    """One real probe for all tests, because each imports TensorFlow. It starts with no saved answers."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        shared = Probe(folder)
    with closing(shared):
        yield shared


@pytest.fixture(scope="session")
def load(folder, probe):
    """Like `load_space`, but text with a line break or a colon is the content of a file called space.yaml.

    A space of the test's own gets no preset unless it asks for one, so that its settings are all that there is.
    """

    def load(source, *overrides, quick=False):
        if isinstance(source, str) and ("\n" in source or ":" in source):
            source = textwrap.dedent(source).lstrip("\n").encode()
        if isinstance(source, bytes):
            (folder / "space.yaml").write_bytes(source)
            source = folder / "space.yaml"
        document, _, problems = read_document(source, overrides)
        if not isinstance(source, str):
            document.setdefault("preset", None)
        return build_space(document, folder, problems, probe, quick)

    return load


@pytest.fixture(scope="session")
def refusal(load, folder):
    def refusal(*arguments, **options):
        with pytest.raises(InputError) as caught:
            load(*arguments, **options)
        return str(caught.value).replace(f"{folder}/", "")

    return refusal
