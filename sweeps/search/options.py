"""The options of `memsweep run` that hold for one launch, and are no part of the space."""

import math
import socket
import time
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from analysis.errors import InputError
from sweeps import machine
from sweeps.backends import DEFAULT_BACKEND, Backend, check_backend
from sweeps.search.trackers import check_tracker

if TYPE_CHECKING:
    from sweeps.space import Space

REMEMBERED_OPTIONS = ("backend", "pack", "plain", "gpus_per_run")  # which `memsweep resume` takes from the folder
LARGEST_PACK = 65_536


@dataclass(frozen=True)
class LaunchOptions:
    cpus: int | None = None
    gpus_per_run: float = 0
    address: str | None = None
    retry_failed: bool = False
    accept_code_change: bool = False
    plain: bool = False
    backend: Backend = DEFAULT_BACKEND
    pack: int | None = None
    track: str | None = None
    minutes: float | None = None  # in place of the space's own
    started: float = field(default_factory=time.monotonic)  # from when the minutes count

    def for_space(self, space: "Space") -> "LaunchOptions":
        """Only JAX can compile a gymnax environment, and one sweep has one backend."""
        return replace(self, backend="jax") if any(cell.inspection.needs_jax for cell in space.cells) else self

    def check_ranges(self) -> None:
        cpus, gpus_per_run, usable = self.cpus, self.gpus_per_run, machine.usable_cpus()
        if not 0 <= gpus_per_run <= 1 or 0 < gpus_per_run < 0.01:
            raise InputError(f"--gpus-per-run is a run's share of one GPU, from 0.01 to 1, not {gpus_per_run:g}.")
        if cpus is not None and (cpus < 1 or (self.address is None and cpus > usable)):
            raise InputError(f"--cpus {cpus} is out of range: this process may use from 1 to {usable}.")
        if self.pack is not None and not 1 <= self.pack <= LARGEST_PACK:
            raise InputError(f"--pack is how many runs train together, from 1 to {LARGEST_PACK:,}, not {self.pack}.")
        if self.minutes is not None and not 0 < self.minutes < math.inf:
            raise InputError(f"--minutes must be a number above 0, not {self.minutes}.")
        check_backend(self.backend)
        if self.track is not None:
            check_tracker(self.track)

    def check_address(self) -> None:
        """Ray would go on trying a wrong address for minutes."""
        address = self.address
        if address is None or address == "auto":
            return
        host, _, port = address.rpartition(":")
        if "/" in address or not host or not port.isdecimal() or int(port) > 65535:
            raise InputError(
                f"--address takes the head node's HOST:PORT or `auto`, on a node of the cluster: not {address}."
            )
        try:
            socket.create_connection((host.strip("[]"), int(port)), timeout=5).close()
        except (OSError, UnicodeError) as error:
            raise InputError(f"--address {address}: no Ray cluster answers there ({error}).") from None
