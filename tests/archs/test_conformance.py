import os
import re
from pathlib import Path

import pytest

import archs
from archs.conformance import CoreUse, check_encoder, check_for_training
from archs.registry import CORE_NAMES, core_class

ROOT = Path(__file__).parents[2]
USER_CORES = Path(__file__).with_name("user_cores.py")
SHORT = CoreUse(length=16, least_steps=48)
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


def users(name):
    return core_class(f"{USER_CORES}:{name}")


def test_no_core_is_left_out():
    assert set(OPTIONS) == set(CORE_NAMES)
    files = {path.stem for path in (ROOT / "archs/cores").glob("*.py")} - {
        "__init__",
        "attention",
        "blocks",
        "gates",
        "recurrence",
    }
    assert files == {core_class(name).__module__.rpartition(".")[2] for name in CORE_NAMES}


@pytest.mark.parametrize("name", CORE_NAMES)
def test_core_keeps_the_contract(name):
    archs.check_core(name, **OPTIONS[name])


def test_check_core_says_what_passed_and_nothing_else(capfd):
    class Talks(core_class(f"{ROOT}/examples/my_core.py:LeakyElman")):
        def build(self, input_shape):
            os.write(2, b"I0000 00:00:1.5 7 service.cc:154] XLA service initialized\nmy own words\n")
            super().build(input_shape)

    archs.check_core(Talks, size=8)
    out, err = capfd.readouterr()
    assert {"shapes", "future", "steps", "saving", "options"} <= set(re.findall(r"Talks passed '(\w+)'", out))
    assert set(err.splitlines()) == {"my own words"}


@pytest.mark.parametrize("name", ["Huge", "Chaotic", "Fragile", "NeverFinite", "KeepsItsStatistics"])
def test_a_core_whose_scores_are_right_may_train(name):
    check_for_training(users(name), {}, SHORT)


@pytest.mark.parametrize(
    ("name", "complaint"),
    [
        ("Widens", "'shapes'"),
        ("Normalizes", "'layers'.*BatchNormalization"),
        ("DropsOut", "'layers'.*Dropout"),
        ("Jitters", "'repeats'"),
        ("PeeksFaintly", "'future'"),
        ("PeeksOnceTrained", "'future'"),
        ("FragileAndPeeks", "'future'"),
        ("ChaoticAndPeeks", "'future'"),
        ("SharesResets", "'copies'"),
        ("DropsItsState", "'steps'"),
        ("IgnoresResets", "'episodes'"),
        ("KeepsADraw", "'saving'"),
    ],
)
def test_a_core_whose_scores_would_be_wrong_fails_the_check_of_that_name(name, complaint):
    with pytest.raises(AssertionError, match=complaint):
        check_for_training(users(name), {}, SHORT)


def test_an_encoder_may_hold_frozen_statistics_but_not_mix_observations():
    check_encoder(f"{USER_CORES}:Pretrained", (7,))
    with pytest.raises(AssertionError, match="'future'"):
        check_encoder(f"{USER_CORES}:Centres", (7,))


@pytest.mark.parametrize(
    ("name", "complaint"),
    [("Huge", "No gradient reaches the weight 'spare'"), ("Leaky", "unused=True"), ("NeverFinite", "'finite'")],
)
def test_check_core_also_finds_what_stops_no_sweep(name, complaint):
    with pytest.raises(AssertionError, match=complaint):
        archs.check_core(users(name))
