from pathlib import Path

import pytest

from archs.references import using_code_root
from sweeps.child import Child
from sweeps.engines import ENGINES
from sweeps.engines.protocol import Diverged
from sweeps.engines.rllib.trainer import close_idle_children
from sweeps.spec import RunConfig, RunSpec

HERE = Path(__file__).parent
TINY = {"num_envs": 4, "rollout_length": 16, "max_seq_len": 8, "num_epochs": 2, "num_minibatches": 2}


@pytest.fixture(scope="module", autouse=True)
def user_files():
    with using_code_root(HERE):
        yield
    close_idle_children()


@pytest.fixture(scope="module")
def insider(user_files):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(HERE)
        child = Child("rllib_insider:Insider", environment=ENGINES["rllib"].environment(), raises=[Diverged])
    child.receive()
    yield child.call
    child.close()


@pytest.fixture
def tiny():
    """Makes a spec of two small iterations."""

    def make(core="lstm", env="memory_chain", train=None, seed=0, **rest):
        env = env if isinstance(env, dict) else {"id": env}
        settings = {"steps": 128, "evaluation": {"episodes": 4}, **rest}
        config = RunConfig(engine="rllib", core=core, env=env, train=TINY | (train or {}), **settings)
        return RunSpec(arch="a", env="e", phase="test", trial=0, seed=seed, config=config)

    return make


@pytest.fixture
def example_models():
    return HERE.parents[3] / "examples" / "rllib_models.py"
