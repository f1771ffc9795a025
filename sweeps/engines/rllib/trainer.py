"""The rllib engine as seen from a sweep: a proxy for a run in a child process."""

import atexit
from collections.abc import Sequence
from typing import Any

from archs.references import code_root
from sweeps.child import Child
from sweeps.engines.protocol import Alone, Diverged, Evaluation, Progress
from sweeps.engines.rllib.support import RLlibEngine, problems
from sweeps.spec import RunSpec

# Importing RLlib and TensorFlow outlasts a short run, so a child serves several. It is replaced as its graphs pile up.
RUNS_PER_CHILD = 8


class _Host:
    def __init__(self) -> None:
        self.code_root, self.runs = code_root(), 0
        self.child = Child("sweeps.engines.rllib.run:Host", environment=RLlibEngine().environment(), raises=[Diverged])
        self.child.receive()


_idle: list[_Host] = []


@atexit.register
def close_idle_children() -> None:
    while _idle:
        _idle.pop().child.close()


class RLlibTrainer:
    def __init__(self, spec: RunSpec) -> None:
        if found := problems(spec.config):
            raise ValueError(" ".join(f"{key}: {message}" for key, message in found))
        if _idle and not (_idle[-1].child.alive and _idle[-1].code_root == code_root()):
            close_idle_children()
        self._host: _Host | None = _idle.pop() if _idle else _Host()
        self._host.runs += 1
        self.spec, self._config, self._steps = spec, spec.config, 0
        self.params: int = self._call("start", spec)

    @property
    def finished(self) -> bool:
        return self._steps >= self._config.steps

    def train(self) -> Progress:
        progress = self._call("forward", "train")
        self._steps = progress.steps
        return progress

    def checkpoint(self) -> None:
        return None

    def evaluate(self) -> Evaluation:
        return self._call("forward", "evaluate")

    def policy_files(self) -> dict[str, bytes]:
        return self._call("forward", "policy_files")

    def cost(self) -> dict[str, Any]:
        return {}

    def close(self) -> None:
        if self._host is None:
            return
        # A user's model may leave anything behind in its process, and env runners leave a Ray.
        is_clean = not (self._config.train.num_env_runners or self._config.rllib_model.get("custom_model"))
        if is_clean and self._host.runs < RUNS_PER_CHILD and self._host.child.alive and not _idle:
            self._call("close")
            _idle.append(self._host)
        else:
            self._host.child.close()
        self._host = None

    def _call(self, method: str, *args: object) -> Any:
        if self._host is None:
            raise RuntimeError("This trainer is closed.")
        try:
            return self._host.child.call(method, *args)
        except BaseException:
            self._host.child.close()
            self._host = None
            raise


def start(spec: RunSpec, checkpoint: bytes | None = None) -> RLlibTrainer:
    return RLlibTrainer(spec)


def pack(runs: Sequence[RLlibTrainer], size: int) -> Alone:
    return Alone()
