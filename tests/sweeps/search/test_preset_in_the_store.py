"""What the preset chose stays with a sweep, and its report says so, and which cores could not see the cue."""

import pandas as pd
import pytest

from analysis.reporting import write_report
from sweeps.space import preset, stored_space

pytestmark = pytest.mark.usefixtures("one_probe")

KEYS = {"preset": "auto", "train": {}, "search": {"repeats": 2}, "test": {"seeds": 1}}


def test_a_resumed_sweep_keeps_what_an_older_preset_chose(bench, monkeypatch):
    space = bench.space(**KEYS, archs={"mlp": {"core": "none"}})
    bench.run(space)
    before = space.cells[0].config(space.cells[0].typical_draw)
    monkeypatch.setattr(preset, "_SHORTEST_HORIZON", 1000)
    monkeypatch.setattr(preset, "_ROLLOUT", 128)
    (kept,) = stored_space(bench.root / "out", ["search.repeats=3"]).cells
    assert kept.config(kept.typical_draw) == before
    (changed,) = stored_space(bench.root / "out", ["envs.0.args.delay=5"]).cells
    assert changed.info.preset["train.gamma"] == 0.999


def test_the_report_shows_the_preset_and_names_the_blind(bench):
    stack = {"core": "frame_stack", "size": 8}
    archs = {"short": stack | {"memory_length": 2}, "long": stack, "cut": {"core": "lstm", "train": {"max_seq_len": 2}}}
    bench.run(bench.space(**KEYS, archs=archs))
    report = write_report(bench.root / "out").parent
    (reason,) = pd.read_csv(report / "recommendation.csv").reason
    assert "short cannot see far enough back: the task needs 3 steps of memory, and it sees only 2." in reason
    assert "cut trained on sequences that are too short" in reason
    assert "long cannot see" not in reason and "long trained on" not in reason
    windows = pd.read_csv(report / "preset.csv").query("key == 'core_options.memory_length'")
    assert windows[["arch", "value"]].to_numpy().tolist() == [["long", "16"]]
