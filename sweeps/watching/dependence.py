"""Plays some episodes for `archs.dependence`, and draws what it finds."""

from contextlib import closing
from pathlib import Path

import numpy as np
from matplotlib import ticker
from matplotlib.figure import Figure

from analysis.files import write_file
from analysis.plots import style
from archs.dependence import dependence
from archs.network import Inputs
from archs.policy import Policy
from sweeps.engines.evaluation import EVALUATION_SEEDS
from sweeps.envs.vector import Setup, make_vector_env
from sweeps.spec import RunSpec

COPIES, STEPS = 32, 128


def write_dependence(policy: Policy, spec: RunSpec, path: Path) -> np.ndarray:
    changes = dependence(policy, _play(policy, spec))
    png, pdf = style.render(_draw(changes, f"{spec.arch} on {spec.env}"))
    write_file(path, pdf if path.suffix.lower() == ".pdf" else png)
    return changes


def _play(policy: Policy, spec: RunSpec) -> Inputs:
    interface, seed, steps = policy.spec.interface, EVALUATION_SEEDS + spec.seed, []
    policy.begin(COPIES, spec.seed, spec.config.evaluation.deterministic)
    with closing(make_vector_env(spec.config.env, COPIES, setup=Setup(seed, interface, habits=spec.habits))) as envs:
        nothing = np.zeros((COPIES, interface.action_width), np.float32)
        now = Inputs(envs.reset(seed), nothing, nothing[:, 0], np.ones(COPIES, bool))
        for _ in range(STEPS):
            steps.append(now._replace(observation=tuple(map(np.copy, now.observation))))
            action = policy.step(now.observation, now.prev_reward, now.first)
            observation, reward, terminated, truncated = envs.step(action)[:4]
            now = Inputs(observation, action, reward.astype(np.float32), terminated | truncated)
    observations, *others = zip(*steps, strict=True)
    return Inputs(tuple(map(np.stack, zip(*observations, strict=True))), *map(np.stack, others))


@style.styled
def _draw(changes: np.ndarray, title: str) -> Figure:
    figure, (ax,) = style.panels([title], x="Steps back", y="Change in the action")
    ax.bar(np.arange(len(changes)), changes, color=style.COLOURS[0], linewidth=0)
    ax.xaxis.set_major_locator(ticker.MaxNLocator(8, integer=True))
    ax.set_ylim(bottom=0)
    return figure
