"""What a user meets with `--backend jax`, before any training."""

import sys
from pathlib import Path

import pytest

from analysis.errors import InputError
from sweeps.space import load_space

EXAMPLE = Path(__file__).parents[3] / "examples/my_core.py"
CALLS_TENSORFLOW = """\
import tensorflow as tf
from archs.cores.gru import GRU

class Mine(GRU):
    def unroll(self, x, first, state):
        return super().unroll(tf.nn.relu(x), first, state)
"""


def test_only_a_core_that_calls_tensorflow_is_refused(tmp_path):
    (tmp_path / "mine.py").write_text(CALLS_TENSORFLOW)
    archs = {"portable": {"core": f"{EXAMPLE}:LeakyElman"}, "bound": {"core": f"{tmp_path}/mine.py:Mine"}}
    with pytest.raises(InputError, match=r"archs\.bound.*does not run on JAX\. Write it with keras\.ops") as caught:
        load_space({"envs": ["tmaze"], "archs": archs, "preset": None, "train": {"max_seq_len": 4}}, backend="jax")
    assert "portable" not in str(caught.value)


def test_without_the_extra_the_message_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "jax", None)
    with pytest.raises(InputError, match=r"pip install '\.\[jax\]'"):
        load_space("gtrxl_vs_lstm", backend="jax")
