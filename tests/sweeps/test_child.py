"""What a child process starts ends with it, and nothing else does."""

import subprocess
import sys
import time
from contextlib import closing, suppress

import psutil
import pytest

from sweeps.child import Child, ChildDied

SERVED = """
import os, subprocess, sys
from sweeps.child import tell_parent

class Served:
    def start_an_orphan(self):
        '''In a process group of its own, as Ray's workers are.'''
        script = "import subprocess; print(subprocess.Popen(['sleep', '60'], stdout=2, process_group=0).pid)"
        return int(subprocess.check_output([sys.executable, "-c", script]))

    def count(self):
        tell_parent("one")
        return "two"

    def die(self):
        os._exit(7)

    def close(self):
        pass
"""


@pytest.fixture(autouse=True)
def served(tmp_path, monkeypatch):
    (tmp_path / "served.py").write_text(SERVED)
    monkeypatch.syspath_prepend(tmp_path)


def is_alive(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def test_a_child_can_tell_its_parent_and_its_death_ends_only_its_own_orphans():
    with closing(Child("served:Served")) as child, closing(Child("served:Served")) as sibling:
        assert child.receive() is sibling.receive() is None
        assert (child.call("count"), child.receive()) == ("one", "two")
        own, other = child.call("start_an_orphan"), sibling.call("start_an_orphan")
        with pytest.raises(ChildDied, match="exit code 7"):
            child.call("die")
        assert not is_alive(own) and is_alive(other) and sibling.alive
    assert not is_alive(other)


def test_an_idle_child_cleans_up_when_its_parent_is_killed(tmp_path):
    (tmp_path / "scratch").mkdir()
    script = f"""
import pathlib, sys
from sweeps.child import Child
child = Child("served:Served", import_path={sys.path!r}, scratch=pathlib.Path({str(tmp_path / "scratch")!r}))
child.receive()
print(child.call("start_an_orphan"), flush=True)
input()
"""
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        orphan = int(parent.stdout.readline())
        parent.kill()
    deadline = time.monotonic() + 30
    while (tmp_path / "scratch").exists() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not (tmp_path / "scratch").exists() and not is_alive(orphan)
