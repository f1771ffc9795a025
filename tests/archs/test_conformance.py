from pathlib import Path

import pytest
from keras import ops
from pydantic import BaseModel

import archs
from archs.cores.gru import GRU
from archs.registry import CORE_NAMES

ROOT = Path(__file__).parents[2]
SMALL = {"size": 8, "layers": 2}
WINDOWED = SMALL | {"memory_length": 5}
OPTIONS = {
    "none": {},
    "frame_stack": {"size": 8},
    "trxl": WINDOWED,
    "trxl_i": WINDOWED | {"layers": 1, "memory_length": 30},
    "gtrxl": WINDOWED,
} | dict.fromkeys(["lstm", "gru", "lru", "mingru", "ffm", "linear_attention"], SMALL)
OPTIONS |= {name: {"size": 8} for name in ("s5", "lmu")}
OPTIONS |= {name: {"size": 8, "num_heads": 2} for name in ("slstm", "mlstm", "mamba2", "gated_deltanet")}


def test_no_core_is_left_out():
    assert set(OPTIONS) == set(CORE_NAMES)
    files = {path.stem for path in (ROOT / "archs/cores").glob("*.py")} - {
        "__init__",
        "attention",
        "blocks",
        "gates",
        "recurrence",
    }
    assert files == {archs.registry.core_class(name).__module__.rpartition(".")[2] for name in CORE_NAMES}


@pytest.mark.parametrize("name", CORE_NAMES)
def test_core_keeps_the_contract(name):
    archs.check_core(name, **OPTIONS[name])


def test_example_core_keeps_the_contract():
    archs.check_core(f"{ROOT}/examples/my_core.py:LeakyElman", size=8)


class IgnoresResets(GRU):
    def unroll(self, x, first, state):
        return super().unroll(x, ops.zeros_like(first), state)


class DropsItsState(GRU):
    def unroll(self, x, first, state):
        return super().unroll(x, first, state)[0], state


class HasASpareWeight(GRU):
    def build(self, input_shape):
        super().build(input_shape)
        self.spare = self.add_weight((2,), name="spare")


class IgnoresAnOption(GRU):
    class Options(BaseModel):
        size: int = 4
        layers: int = 1
        dropout: float = 0.1


@pytest.mark.parametrize(
    ("core", "complaint"),
    [
        (IgnoresResets, "before a reset"),
        (DropsItsState, "must equal one long call"),
        (HasASpareWeight, "No gradient reaches the weight 'spare'"),
        (IgnoresAnOption, "dropout"),
    ],
)
def test_a_broken_core_is_caught(core, complaint):
    with pytest.raises(AssertionError, match=complaint):
        archs.check_core(core, size=4)
