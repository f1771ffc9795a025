"""One point's measurements. This runs in a process of its own."""

import os
import resource
import sys
import time
from typing import Any

import psutil

from sweeps import engines
from sweeps.engines.rllib.support import STOCK_CORE
from sweeps.envs.make import describe_env
from sweeps.spec import RunSpec
from sweeps.speed.points import ENGINES, Point

REPEAT_SECONDS = 1.0


class _RLlibRun:
    def __init__(self, spec: RunSpec) -> None:
        self.trainer = engines.start(spec)
        self.params, self.steps, self.seconds = self.trainer.params, 0, 0.0

    def iterate(self) -> tuple[int, float]:
        progress = self.trainer.train()
        added = progress.steps - self.steps, progress.seconds - self.seconds
        self.steps, self.seconds = progress.steps, progress.seconds
        return added


class Meter:
    def __init__(self, point: Point, log: str) -> None:
        with open(log, "ab") as file:  # noqa: PTH123
            for stream in (sys.stdout, sys.stderr):
                os.dup2(file.fileno(), stream.fileno())
        if hasattr(os, "sched_setaffinity") and not point.device.is_gpu:
            os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-point.config.cpus :])
        self.point = point
        spec = RunSpec(arch=point.arch, env=point.env, phase="test", trial=0, seed=0, config=point.config)
        self.run: Any
        if point.engine == "fused":
            from sweeps.speed.fused import FusedRun

            self.run = FusedRun(spec)
        elif point.engine == "sb3":
            from sweeps.speed.sb3 import SB3Run

            self.run = SB3Run(point.config)
        else:
            self.run = _RLlibRun(spec)
        self.run.iterate()

    def rate(self) -> float:
        """Training steps per second, over whole iterations."""
        steps, seconds, until = 0, 0.0, time.perf_counter() + REPEAT_SECONDS
        while not steps or time.perf_counter() < until:
            more_steps, more_seconds = self.run.iterate()
            steps, seconds = steps + more_steps, seconds + more_seconds
        return steps / seconds

    def details(self, steps_per_second: float) -> dict[str, Any]:
        """The other columns of the `throughput` table, as far as this engine has them."""
        point, config = self.point, self.point.config
        found = {"params": self.run.params, "peak_bytes": self._peak_bytes()}
        if point.engine == "fused":
            found |= {"compile_seconds": self.run.compile_seconds, **self.run.shares()}
        if point.engine in ENGINES and config.core != STOCK_CORE:
            from archs.network import Network
            from sweeps.speed import arithmetic, fused

            network = config.network(describe_env(config.env).interface)
            flops = arithmetic.flops_per_step(Network(network), config.train.num_envs, config.train.num_epochs)
            peak = arithmetic.matmul_rate(8192 if point.device.is_gpu else 1024, config.train.precision)
            found |= {"flops_per_step": flops, "matmul_share": flops * steps_per_second / peak}
            found |= fused.latency(network, config)
        return found

    def close(self) -> None:
        if hasattr(self.run, "trainer"):
            self.run.trainer.close()

    def _peak_bytes(self) -> int:
        if self.point.device.is_gpu:
            import tensorflow as tf

            return tf.config.experimental.get_memory_info("GPU:0")["peak"]
        own = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return own + sum(child.memory_info().rss for child in psutil.Process().children(recursive=True))
