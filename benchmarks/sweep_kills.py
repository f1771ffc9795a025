"""Kill a sweep at random moments, resume it each time, and compare its exports with those of one left alone.

    python benchmarks/sweep_kills.py [--kills 20] [--seed 0] [options of `memsweep run`, such as --backend jax --pack 4]

The killed sweep has two CPUs and the other has one.
"""

import argparse
import io
import json
import random
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path

import pandas as pd
import psutil

from analysis.errors import InputError
from analysis.store import reading

MEMSWEEP = str(Path(sys.executable).with_name("memsweep"))
KILLS = [
    ("command", signal.SIGINT),
    ("command", signal.SIGTERM),
    ("command", signal.SIGKILL),
    ("driver", signal.SIGKILL),
    ("worker", signal.SIGKILL),
    ("worker", signal.SIGTERM),
]
START_UP_SHARE = 0.3  # of the command's kills, which come at any moment before its first run trains
SPACE = {
    "preset": None,
    "steps": 60_000,
    "checkpoint_seconds": 0.3,
    "envs": [{"id": "repeat_previous", "args": {"delay": 1, "length": 8}}],
    "train": {"lr": {"loguniform": [1e-4, 1e-2]}, "num_envs": 8, "rollout_length": 16, "max_seq_len": 8},
    "archs": {"gru": {"core": "gru", "size": 16}},
    "search": {"repeats": 6, "trials": 4, "finalists": 2, "prune": {"grace_steps": 30_000}},
    "test": {"seeds": 2, "episodes": 32},
}
STOP_SECONDS = 15


def running(processes: list[psutil.Process]) -> list[psutil.Process]:
    left = []
    for process in processes:
        with suppress(psutil.Error):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                left.append(process)
    return left


def export(folder: Path, table: str) -> pd.DataFrame:
    text = subprocess.check_output([MEMSWEEP, "export", folder, "--table", table], text=True)
    return pd.read_csv(io.StringIO(text), dtype=str).drop(columns=["seconds", "store"], errors="ignore")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    args, options = parser.parse_known_args()
    chance = random.Random(args.seed)
    with tempfile.TemporaryDirectory() as scratch:
        space, killed, alone = (Path(scratch, name) for name in ("kills.json", "killed", "alone"))
        space.write_text(json.dumps(SPACE))
        command = [MEMSWEEP, "run", "--space", space, *options, "--out"]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        sweep, is_fresh = psutil.Popen([*command, killed, "--cpus", "2"], **quiet), True
        for target, number in islice(cycle(chance.sample(KILLS, len(KILLS))), args.kills):
            if is_fresh and target == "command" and chance.random() < START_UP_SHARE:
                time.sleep(chance.uniform(0.5, 8))
            else:
                wait_for_training(killed, sweep)
                time.sleep(chance.uniform(0, 1.5))
            family, sent = [sweep, *sweep.children(recursive=True)], time.monotonic()
            workers = [each for each in running(family) if each.name().startswith("ray::Worker")]
            targets = {"command": [sweep], "driver": sweep.children(), "worker": workers}
            chance.choice(targets[target]).send_signal(number)
            if not (is_fresh := target != "worker"):
                print(f"{number.name} to a worker", flush=True)
                continue
            while running(family):
                if time.monotonic() - sent > STOP_SECONDS:
                    sys.exit(f"{running(family)} outlived {number.name}.")
                time.sleep(0.02)
            seconds = time.monotonic() - sent
            print(f"{number.name} to the {target}: {len(family)} processes gone in {seconds:.1f} s", flush=True)
            sweep.wait()
            sweep = psutil.Popen([*command, killed, "--cpus", "2"], **quiet)
        if sweep.wait() or subprocess.call([*command, alone, "--cpus", "1"], **quiet):
            sys.exit("A sweep did not finish.")
        for table in ("runs", "curves"):
            pd.testing.assert_frame_equal(export(killed, table), expected := export(alone, table))
            print(f"{table}: the same {len(expected)} rows")
        log = (killed / "logs/sweep.log").read_text()
        print(f"{log.count(' starts at step ') - log.count(' starts at step 0:')} runs resumed from a checkpoint")
    return 0


def wait_for_training(folder: Path, sweep: psutil.Popen) -> None:
    """Until one more point is stored, so that kills land among the runs and not all in start-up."""
    seen = latest_progress(folder)
    while not latest_progress(folder) - seen:
        if sweep.poll() is not None:
            sys.exit("The sweep ended before every kill was sent.")
        time.sleep(0.1)


def latest_progress(folder: Path) -> set[tuple]:
    with suppress(InputError), reading(folder) as db:
        return set(map(tuple, db.execute("SELECT run_id, seconds FROM runs WHERE seconds IS NOT NULL")))
    return set()


if __name__ == "__main__":
    sys.exit(main())
