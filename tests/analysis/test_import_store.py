"""What an import leaves in its folder, and what it does with a store that holds earlier imports."""

import shutil
from pathlib import Path

import pytest

import analysis
from analysis.findings import Findings
from analysis.reporting.sections.method import cautions
from analysis.store import STORE_NAME

# Commit 5ddd17f imported each of these into the store beside them. Only the folder in its paths was changed since.
RELEASED = Path(__file__).parents[1] / "released" / "imports"
LOGS = ["tables/tidy.csv", "tables/other_names.csv", "sac", "ppo", "Door-v0__ppg__1__17"]


def test_a_released_store_opens_whole(out):
    shutil.copy(RELEASED / STORE_NAME, out)
    results = analysis.load(out)
    assert (sorted(results.runs.score), len(results.curves)) == ([2, 3, 4, 6, 11, 12, 40, 41], 26)


@pytest.mark.parametrize("together", [False, True])
def test_importing_a_released_stores_logs_again_corrects_them_and_duplicates_nothing(imported, out, together):
    shutil.copy(RELEASED / STORE_NAME, out)
    for path in ["."] if together else LOGS:
        found = imported(RELEASED / "logs" / path)
    assert found.scores == {
        ("lstm", "pole"): [40, 41],  # the third seed stopped early
        ("a2c", "grid"): [2, 3],
        ("dqn", "grid"): [10, 11],
        ("sac", "Hill-v0"): [388],
        ("ppo[learning_rate=0.001]", "Maze-v0"): [3],
        ("ppo[learning_rate=0.1]", "Maze-v0"): [6],
        ("ppg", "Door-v0"): [2],
    }
    assert "0 added, 0 updated, 11 already" in imported(RELEASED / "logs").out


def test_a_file_that_is_written_over_with_another_architecture_loses_nothing(tmp_path, imported):
    for arch, score in (("lstm", 1), ("gru", 2)):
        (tmp_path / "runs.csv").write_text(f"arch,env,seed,steps,return\n{arch},e,0,100,0\n{arch},e,0,200,{score}\n")
        found = imported(tmp_path)
    assert found.scores == {("lstm", "e"): [1], ("gru", "e"): [2]}


def test_every_warning_is_stored_and_shown_in_the_report(tmp_path, imported):
    (tmp_path / "progress.csv").write_text("time/total_timesteps,rollout/ep_rew_mean\n100,1\n200,2\n300,")
    warned = imported(tmp_path).err
    (tmp_path / "notes.csv").write_text("who,what\n")
    found = imported(tmp_path, "--score-range", 0, 1)  # no run changes
    warnings = {line.removeprefix("warning: ") for line in (warned + found.err).splitlines()}
    assert len(warnings) == 4 and warnings <= set(cautions(Findings(found.results)))


def test_the_users_own_files_in_the_folder_stay_as_they_are(imported, out):
    names = ["report/index.html", "logs/sweep.log", "notes.md", ".lock", "scores.csv"]
    mine = dict.fromkeys(names, "mine\n") | {"runs.csv": "arch,env,seed,steps,return\na,e,0,100,1\n"}
    for name, text in mine.items():
        (out / name).parent.mkdir(exist_ok=True)
        (out / name).write_text(text)
    assert imported(out).scores == {("a", "e"): [1]}
    files = {str(path.relative_to(out)): path for path in out.rglob("*") if path.is_file()}
    assert {name: path.read_text() for name, path in files.items() if name != STORE_NAME} == mine
