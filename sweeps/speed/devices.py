"""Which devices a benchmark runs on. Does not load a backend in the calling process."""

import os
import re
import subprocess
import sys
from typing import NamedTuple

from analysis.errors import InputError
from sweeps import machine
from sweeps.backends import DEFAULT_BACKEND, Backend, install_command

_SEES_A_GPU = {
    "tensorflow": "import tensorflow as tf; assert tf.config.list_physical_devices('GPU')",
    "jax": "import jax; assert jax.devices('gpu')",
}


class Device(NamedTuple):
    label: str  # cpu, gpu:0, ...
    name: str

    @property
    def is_gpu(self) -> bool:
        return self.label != "cpu"

    def environment(self) -> dict[str, str]:
        """For a process that should see this device alone, so that it holds memory on no other."""
        visible = ""
        if self.is_gpu:
            index = int(self.label.removeprefix("gpu:"))
            listed = os.environ.get("CUDA_VISIBLE_DEVICES")
            visible = listed.split(",")[index].strip() if listed else str(index)
        # This order is nvidia-smi's, which the names come from.
        return {**os.environ, "CUDA_VISIBLE_DEVICES": visible, "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}


def chosen_devices(wanted: list[str] | None, backend: Backend = DEFAULT_BACKEND) -> list[Device]:
    cpu = Device("cpu", machine.hardware()["cpu"])
    labels = [label.lower() for label in wanted or []]
    if unknown := [label for label in labels if not re.fullmatch(r"cpu|gpu(:\d+)?", label)]:
        raise InputError(f"--devices: '{unknown[0]}' is not a device. Write cpu, gpu, or gpu:N.")
    gpus = [] if labels == ["cpu"] else _usable_gpus(backend)
    chosen = []
    for label in labels:
        found = [device for device in (cpu, *gpus) if label in (device.label, device.label.partition(":")[0])]
        if not found:
            install = f"With an NVIDIA GPU and its driver, run {install_command(backend, gpu=True)} in the checkout."
            seen = f"It sees {', '.join(gpu.label for gpu in gpus)}." if gpus else install
            raise InputError(f"--devices {label}: the {backend} backend finds no such GPU. {seen}")
        chosen += found
    return list(dict.fromkeys(chosen)) or [cpu, *gpus]


def _usable_gpus(backend: Backend) -> list[Device]:
    names = machine.visible_gpus()
    if not names or subprocess.run([sys.executable, "-P", "-c", _SEES_A_GPU[backend]], capture_output=True).returncode:
        return []
    return [Device(f"gpu:{index}", name) for index, name in enumerate(names)]
