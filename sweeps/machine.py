"""What this process may use, and what it runs on. Loads neither a backend nor Ray."""

import math
import os
import platform
import resource
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib import metadata
from itertools import takewhile
from pathlib import Path
from typing import Any

import psutil

PACKAGES = ("memsweep", "tensorflow", "jax", "keras", "tf-keras", "ray", "optuna", "gymnasium", "numpy", "popgym")
CGROUP_ROOT = Path("/sys/fs/cgroup")


def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    return found


def hardware() -> dict[str, Any]:
    return {
        "cpu": _cpu_name(),
        "cpus": usable_cpus(),
        "memory_bytes": min([psutil.virtual_memory().total, *_memory_limits(CGROUP_ROOT)]),
        "gpus": list(visible_gpus()),
        "system": f"{platform.system()} {platform.machine()}",
    }


def usable_cpus(cgroup_root: Path = CGROUP_ROOT) -> int:
    """The cores in this process's affinity mask, or fewer under a container's quota."""
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    for folder in _cgroups(cgroup_root, "cpu"):
        quota = _numbers(folder / "cpu.max") or [
            *_numbers(folder / "cpu.cfs_quota_us"),
            *_numbers(folder / "cpu.cfs_period_us"),
        ]
        if len(quota) == 2:
            limits.append(quota[0] // quota[1])
    return max(1, min(limits))


def usable_memory(cgroup_root: Path = CGROUP_ROOT) -> int:
    """The bytes that are free now, or a container's or a job's limit if that is less."""
    return min([psutil.virtual_memory().available, *_memory_limits(cgroup_root)])


def process_memory_limit() -> float:
    """The bytes that `ulimit` leaves to each process."""
    limits = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    return min((limit for limit in limits if limit != resource.RLIM_INFINITY), default=math.inf)


def visible_gpus() -> tuple[str, ...]:
    """The names of the NVIDIA GPUs that `CUDA_VISIBLE_DEVICES` leaves to this process."""
    installed = _ask_driver("name")
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
    if chosen is None or not installed:
        return installed

    def exists(device: str) -> bool:
        return int(device) < len(installed) if device.isdigit() else device.startswith(("GPU-", "MIG-"))

    devices = takewhile(exists, map(str.strip, chosen.split(",")))  # CUDA stops at the first invalid entry
    return tuple(installed[int(device) if device.isdigit() else 0] for device in devices)


def gpu_memory() -> int:
    """The bytes of this machine's smallest NVIDIA GPU; 0 if there is none, or its driver does not say."""
    return 2**20 * min((int(size) for size in _ask_driver("memory.total") if size.isdigit()), default=0)


@cache
def _ask_driver(fact: str) -> tuple[str, ...]:
    """One answer for each installed GPU."""
    query = ["nvidia-smi", f"--query-gpu={fact}", "--format=csv,noheader,nounits"]
    try:
        return tuple(subprocess.run(query, capture_output=True, text=True, timeout=30, check=True).stdout.splitlines())
    except (OSError, subprocess.SubprocessError):
        return ()


def _cpu_name() -> str:
    for line in _text(Path("/proc/cpuinfo")).splitlines():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def _memory_limits(cgroup_root: Path) -> Iterator[int]:
    for folder in _cgroups(cgroup_root, "memory"):
        yield from _numbers(folder / "memory.max") + _numbers(folder / "memory.limit_in_bytes")


def _cgroups(root: Path, controller: str) -> Iterator[Path]:
    """This process's control group and those above it, in the layouts of versions 2 and 1."""
    yield from (root, root / controller)
    for line in _text(Path("/proc/self/cgroup")).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            yield from (root / controllers / group for group in (own, *own.parents))


def _numbers(path: Path) -> list[int]:
    """The whole numbers in a file. "No limit" is written `max` or -1, and so left out."""
    return [int(word) for word in _text(path).split() if word.isdigit()]


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
