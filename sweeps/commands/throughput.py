"""`memsweep throughput`"""

import argparse
from pathlib import Path
from typing import Any

from sweeps.backends import DEFAULT_BACKEND, check_backend


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "With no options: the LSTM and GTrXL on the reference workload, on every device."
    add = parser.add_argument
    add("--space", metavar="NAME|FILE", help="measure this space's cells, each with its typical configuration")
    add("--archs", type=_names, metavar="A,B", help="cores, or with --space some of its architectures")
    add("--envs", type=_names, metavar="E,F", help="environments, or with --space some of its own")
    add("--engines", type=_names, metavar="fused,rllib", help="default: each architecture's own")
    add("--peers", action="store_true", help="also RLlib's stock models and, if installed, sb3-contrib's RecurrentPPO")
    add("--devices", type=_names, metavar="cpu,gpu,gpu:1", help="`gpu` is every visible one (default: all devices)")
    add("--backends", type=_names, metavar="tensorflow,jax", help=f"of the fused engine (default: {DEFAULT_BACKEND})")
    add("--packs", type=_names, metavar="1,16,256", help="how many runs train as one program (default: 1)")
    lists: dict[str, Any] = {"action": "extend", "nargs": "+", "default": []}
    add("--grid", **lists, metavar="KEY=V,V", help="measure each value of a train, model or core key")
    add("--set", **lists, metavar="KEY=VALUE", help="change a key of the space")
    add("--plain", action="store_true", help="run the fused engine without its CPU shortcuts")
    add("--repeats", type=int, default=5, metavar="N", help="timings of about a second for each point (default: 5)")
    add("--out", type=Path, default=Path("results/throughput"), metavar="DIR", help="default: results/throughput")


def run(args: argparse.Namespace) -> int:
    from analysis.errors import InputError
    from archs.references import using_code_root
    from sweeps.speed.benchmark import benchmark
    from sweeps.speed.devices import chosen_devices
    from sweeps.speed.points import Point, in_packs, make_points, workloads

    if args.repeats < 1:
        raise InputError(f"--repeats must be at least 1, not {args.repeats}.")
    if wrong := [size for size in args.packs or [] if not (size.isdecimal() and int(size) >= 1)]:
        raise InputError(f"--packs takes numbers of runs, as in 1,16,256, and '{wrong[0]}' is none.")
    packs, backends = [int(size) for size in args.packs or [1]], args.backends or [DEFAULT_BACKEND]
    for backend in backends:
        check_backend(backend)
    points: dict[str, Point] = {}
    for backend in backends:
        devices = chosen_devices(args.devices, backend)
        space, cells = workloads(args.space, args.archs, args.envs, args.set, backend)
        with using_code_root(space.folder):
            single = make_points(cells, args.grid, args.engines, devices, args.peers)
        points |= {point.key: point for point in in_packs(single, backend, packs, args.plain)}
    with using_code_root(space.folder):
        return benchmark(list(points.values()), args.repeats, args.out, args.command_line)
