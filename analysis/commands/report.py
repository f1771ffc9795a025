"""Turn one or more results folders into a report."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dirs", nargs="+", type=Path, metavar="DIR", help="folders of sweeps, imports or throughput")
    parser.add_argument("--out", type=Path, metavar="DIR", help="where to write (default: report/ in the first DIR)")


def run(args: argparse.Namespace) -> int:
    from analysis.reporting import write_report

    print(write_report(args.dirs, args.out))
    return 0
