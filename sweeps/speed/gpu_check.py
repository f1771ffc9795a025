"""`make gpu-check`: is each backend right on this device, and how fast is it? It skips what is not installed."""

import argparse
import json
import math
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing
from importlib.util import find_spec
from multiprocessing.pool import ThreadPool
from pathlib import Path

import analysis
from analysis.errors import InputError
from archs.registry import CORE_NAMES
from sweeps import machine
from sweeps.backends import BACKENDS, Backend, backend_variables, check_backend
from sweeps.child import Child
from sweeps.cli import run_command
from sweeps.engines.protocol import attempt
from sweeps.speed.devices import Device, chosen_devices
from sweeps.terminal import say

LEARNERS = ("lstm", "gtrxl")
PACKS = {"gpu": (1, 16, 256), "cpu": (1, 2)}  # the second also learns; a CPU would take minutes over a large one
BYTES_PER_PROCESS = 4 * 2**30
SWEEP_NEEDS = ("ray", "optuna")
SWEEP: dict = {
    "preset": None,
    "steps": 200_000,
    "envs": ["repeat_previous"],
    "archs": {"lstm": {}},
    "test": {"seeds": 2},
}
SWEEP["train"] = {"lr": 2e-3, "gamma": 0.9, "lambda": 0.8}
LEAST_SCORE = 0.5  # on repeat_previous: without memory about -0.5, and 1 at best

Finding = tuple[str, bool]  # and whether it passes


def device_findings(backend: Backend, device: Device, pack: int) -> Iterator[Finding]:
    """In processes of their own, which give the device back before it is timed. Compiling is most of their work."""
    checks: list[tuple] = [("learning", core, pack, LEAST_SCORE) for core in LEARNERS]
    checks += [("convolutions",), *(("core", core) for core in CORE_NAMES)]
    environment = device.environment() | backend_variables(backend)
    memory = min(machine.usable_memory(), machine.gpu_memory() if device.is_gpu else math.inf)
    count = int(max(min(machine.usable_cpus(), memory // BYTES_PER_PROCESS, len(checks)), 1))

    def run_share(share: list[tuple]) -> list[Finding]:
        checker = Child("sweeps.speed.device_checks:DeviceChecks", device.is_gpu, environment=environment)
        with closing(checker):
            checker.receive()
            return [finding for check in share for finding in _outcome(checker, check)]

    with ThreadPool(count) as pool:
        for found in pool.imap(run_share, [checks[start::count] for start in range(count)]):
            yield from found


def _outcome(checker: Child, check: tuple) -> list[Finding]:
    """A check that raises has failed, and the others still run."""
    found = attempt(checker.call, *check)
    return [(f"{' '.join(check[:2])}: {found}", False)] if isinstance(found, Exception) else found


def sweep_finding(backend: Backend, device: Device) -> Finding:
    """Under Ray, whose workers must find the GPU for themselves. A sweep stops if one does not."""
    with tempfile.TemporaryDirectory() as folder:
        space, out = Path(folder, "space.yaml"), Path(folder, "out")
        space.write_text(json.dumps(SWEEP))
        options = ["--space", str(space), "--out", str(out), "--backend", backend]
        if run_command("run", options + ["--gpus-per-run", "1"] * device.is_gpu):
            return "a sweep under Ray must finish", False
        worst = analysis.load(out).runs.score.min(skipna=False)
    return f"a sweep under Ray scores {worst:.2f} or more (at least {LEAST_SCORE})", bool(worst >= LEAST_SCORE)


def findings(backend: Backend, device: Device, has_sweeps: bool, out: Path) -> Iterator[Finding]:
    packs = PACKS["gpu" if device.is_gpu else "cpu"]
    yield from device_findings(backend, device, packs[1] if backend == "jax" else 2)
    if has_sweeps:
        yield sweep_finding(backend, device)
    timed = ",".join(map(str, packs)) if backend == "jax" else "1"  # TensorFlow's runs take turns
    options = f"--backends {backend} --devices {device.label} --envs repeat_previous --repeats 3 --packs {timed}"
    yield "its throughput must be measured", run_command("throughput", [*options.split(), "--out", str(out)]) == 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="make gpu-check", description=__doc__)
    parser.add_argument("--device", default="gpu", help="gpu, gpu:N, or cpu to rehearse")
    parser.add_argument("--out", type=Path, default=Path("results/gpu_check"))
    args = parser.parse_args()
    devices, skipped = {}, []
    for backend in BACKENDS:
        try:
            check_backend(backend)
            devices[backend] = chosen_devices([args.device], backend)[0]
        except InputError as error:
            skipped.append(f"{backend}. {error}")
    if not devices:
        say(
            f"error: cannot check {' '.join(skipped)} To rehearse without a GPU: make gpu-check DEVICE=cpu", stderr=True
        )
        return 2
    if missing := [name for name in SWEEP_NEEDS if not find_spec(name)]:
        skipped.append(f"the sweep under Ray. It needs {' and '.join(missing)}.")
    all_pass = True
    for backend, device in devices.items():
        say(f"Checking {backend} on {device.label}, {device.name}")
        for finding, passes in findings(backend, device, not missing, args.out):
            say(f"{'ok  ' if passes else 'FAIL'} {finding}")
            all_pass &= passes
    for what in skipped:
        say(f"Skipped {what}")
    say("Every check that ran passed." if all_pass else "A check FAILED; see above.")
    return int(not all_pass)


if __name__ == "__main__":
    sys.exit(main())
