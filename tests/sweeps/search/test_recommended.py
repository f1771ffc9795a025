"""The policy that a sweep's result hands over."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from sweeps.search.sweep import SweepResult

FOLDER = Path(__file__).parents[2] / "released/finished"
BEST = "SELECT arch, env, MAX(score) FROM runs WHERE phase = 'test' AND NOT superseded GROUP BY arch, env"


def test_it_is_that_of_the_cells_best_test_run():
    result = SweepResult(FOLDER)
    with closing(sqlite3.connect(f"{(FOLDER / 'store.sqlite').as_uri()}?immutable=1", uri=True)) as store:
        best = store.execute(BEST).fetchall()
        saved = {row[0]: row[1:] for row in store.execute("SELECT policy, arch, env, score FROM runs")}
    for arch, env, score in best:
        assert saved[str(result.policy_folder(env, arch).relative_to(FOLDER))] == (arch, env, score)
    assert len(best) > 1
    with pytest.raises(ValueError, match="Give `env`, one of"):
        result.policy_folder("elsewhere")
    with pytest.raises(ValueError, match="Give `arch`, one of"):
        result.policy_folder(env, "another")
