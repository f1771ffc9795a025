"""`make gpu-check`: is the JAX backend right on this device, and how fast is it? Needs no TensorFlow, Ray or Optuna."""

import argparse
import sys
from contextlib import closing
from pathlib import Path

from analysis.errors import InputError
from archs.registry import CORE_NAMES
from sweeps.backends import backend_variables, check_backend
from sweeps.child import Child
from sweeps.cli import run_command
from sweeps.speed.devices import Device, chosen_devices
from sweeps.terminal import say

LEARNERS = ("lstm", "gtrxl")
PACKS = {"gpu": (1, 16, 256), "cpu": (1, 2)}  # the second also learns; a CPU would take minutes over a large one


def checks_pass(device: Device, pack: int) -> bool:
    """In a process of their own, which gives the device back before it is timed."""
    checks = [("core", core) for core in CORE_NAMES] + [("learning", core, pack) for core in LEARNERS]
    environment, all_pass = device.environment() | backend_variables("jax"), True
    with closing(Child("sweeps.speed.device_checks:DeviceChecks", device.is_gpu, environment=environment)) as child:
        child.receive()
        for check in checks:
            for finding, passes in child.call(*check):
                say(f"{'ok  ' if passes else 'FAIL'} {check[1]}: {finding}")
                all_pass &= passes
    return all_pass


def main() -> int:
    parser = argparse.ArgumentParser(prog="make gpu-check", description=__doc__)
    parser.add_argument("--device", default="gpu", help="gpu, gpu:N, or cpu to rehearse")
    parser.add_argument("--out", type=Path, default=Path("results/gpu_check"))
    args = parser.parse_args()
    try:
        check_backend("jax")
        device = chosen_devices([args.device], "jax")[0]
    except InputError as error:
        say(f"error: {error} To rehearse without a GPU: make gpu-check DEVICE=cpu", stderr=True)
        return 2
    say(f"Checking JAX on {device.label}, {device.name}")
    packs = PACKS["gpu" if device.is_gpu else "cpu"]
    all_pass = checks_pass(device, packs[1])
    options = f"--backends jax --devices {device.label} --envs repeat_previous --repeats 3 --packs".split()
    all_pass &= run_command("throughput", [*options, ",".join(map(str, packs)), "--out", str(args.out)]) == 0
    say("Every check passed." if all_pass else "A check FAILED; see above.")
    return int(not all_pass)


if __name__ == "__main__":
    sys.exit(main())
