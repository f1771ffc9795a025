"""Which saved policy a sweep's result hands over."""

from pathlib import Path

from analysis.findings import Findings
from analysis.findings.recommendation import chosen_run, recommendations
from analysis.results import Results


def policy_folder(results: Results, env: str | None, arch: str | None) -> Path:
    """That of the best test run at a cell's chosen size. Without `arch`, the cell is the recommended one."""
    if env is None and len(results.envs) == 1:
        env = results.envs[0]
    if env not in results.envs:
        raise ValueError(f"Give `env`, one of {results.envs}.")
    if arch is None:
        arch = next((each.arch for each in recommendations(Findings(results)) if each.env == env), None)
    if arch not in results.archs:
        reason = f"Nothing learned on {env}, so no policy is recommended. " * (
            arch is None and env not in results.rungs
        )
        raise ValueError(f"{reason}Give `arch`, one of {results.archs}.")
    runs = results.seeds_of(arch, env).dropna(subset="policy")
    if runs.empty:
        raise ValueError(f"No test run of {arch} on {env} has saved a policy.")
    chosen = chosen_run(results, arch, env)
    if chosen is not None and (is_its_size := runs.params.eq(chosen.params).fillna(False)).any():
        runs = runs[is_its_size]
    best = runs.iloc[int(runs.score.argmax())]
    return results.folders[best.store] / best.policy
