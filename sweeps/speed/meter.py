"""One point's measurements. This runs in a process of its own."""

import os
import resource
import sys
import time
from typing import Any, Protocol

import numpy as np
import psutil

from sweeps.child import import_quickly
from sweeps.engines import ENGINES, STOCK_CORES
from sweeps.envs.make import describe_env, make_env
from sweeps.spec import RunSpec
from sweeps.speed.points import SB3, Point

REPEAT_SECONDS = 1.0
LATENCY_STEPS = 1000


class TimedRun(Protocol):
    """What each engine and peer offers to be timed."""

    params: int

    def iterate(self) -> tuple[int, float]:
        """One iteration's steps and seconds."""

    def split(self) -> tuple[float, float, float] | None:
        """An iteration's seconds in the environment, in acting and in learning; None if they overlap."""

    def actor(self) -> Any:
        """A function from one observation to its action."""

    def close(self) -> None: ...


class Meter:
    def __init__(self, point: Point, log: str) -> None:
        with open(log, "ab") as file:  # noqa: PTH123
            for stream in (sys.stdout, sys.stderr):
                os.dup2(file.fileno(), stream.fileno())
        if hasattr(os, "sched_setaffinity") and not point.device.is_gpu:
            os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-point.config.cpus :])
        self.point = point
        spec = RunSpec(
            arch=point.arch, env=point.env, phase="test", trial=0, seed=0, config=point.config, plain=point.plain
        )
        name = "sweeps.speed.sb3:TimedSB3Run" if point.engine == SB3 else ENGINES[point.config.engine].timed_run
        module, _, class_name = name.partition(":")
        run_class = getattr(import_quickly(module), class_name)
        started = time.perf_counter()
        self.run: TimedRun = run_class(spec, point.pack) if point.pack > 1 else run_class(spec)
        self._first_steps, _ = self.run.iterate()
        self._first_seconds = time.perf_counter() - started

    def rate(self) -> float:
        """Training steps per second, over whole iterations."""
        steps, seconds, until = 0, 0.0, time.perf_counter() + REPEAT_SECONDS
        while not steps or time.perf_counter() < until:
            more_steps, more_seconds = self.run.iterate()
            steps, seconds = steps + more_steps, seconds + more_seconds
        return steps / seconds

    def details(self, steps_per_second: float) -> dict[str, Any]:
        """The other columns of the `throughput` table, as far as this engine has them, and the `matmul_rate`."""
        point, config = self.point, self.point.config
        found = {
            "params": self.run.params,
            "peak_bytes": self._peak_bytes(),
            "compile_seconds": max(self._first_seconds - self._first_steps / steps_per_second, 0),
        }
        if parts := self.run.split():
            found |= {
                f"{name}_share": x / sum(parts) for name, x in zip(("env", "acting", "learning"), parts, strict=True)
            }
        if point.engine in ENGINES and config.core not in STOCK_CORES:
            from sweeps.speed import arithmetic

            flops = arithmetic.flops_per_step(config.network(describe_env(config.env).interface), config.train)
            peak = arithmetic.matmul_rate(8192 if point.device.is_gpu else 1024, config.train.precision)
            found |= {"flops_per_step": flops, "matmul_rate": peak}
        return found | self._latency()

    def close(self) -> None:
        self.run.close()

    def _latency(self) -> dict[str, float]:
        """Seconds to act on one observation, with its copies to and from the device."""
        act = self.run.actor()
        with make_env(self.point.config.env) as env:
            observation, _ = env.reset(seed=0)
        seconds = []
        for _ in range(LATENCY_STEPS + 10):
            started = time.perf_counter()
            act(observation)
            seconds.append(time.perf_counter() - started)
        return {f"latency_p{rank}": float(np.percentile(seconds[10:], rank)) for rank in (50, 99)}

    def _peak_bytes(self) -> int:
        if self.point.device.is_gpu:
            from archs.backend import peak_gpu_bytes

            return peak_gpu_bytes()
        own = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return own + sum(child.memory_info().rss for child in psutil.Process().children(recursive=True))
