"""Write one table of a store as CSV, JSON or Parquet."""

import argparse
import sys
from pathlib import Path

from analysis.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dir", type=Path, metavar="DIR", help="a results folder")
    parser.add_argument("--table", choices=["runs", "curves", "evaluations", "throughput"], default="runs")
    parser.add_argument("--format", choices=["csv", "json", "parquet"], default="csv")


def run(args: argparse.Namespace) -> int:
    from analysis.loading import load
    from analysis.text import csv_text

    if args.format == "parquet" and sys.stdout.isatty():
        raise InputError(f"Parquet is binary. Send it to a file: add `> {args.table}.parquet`.")
    table = getattr(load(args.dir, curves=args.table == "curves"), args.table)
    table = table.drop(columns=["store", "launch"], errors="ignore")
    table = table.astype({"superseded": int} if args.table == "runs" else {})
    if args.format == "parquet":
        mixed = {name: "str" for name in table.columns if table[name].dtype == object}
        data = table.astype(mixed).to_parquet(index=False)
    elif args.format == "json":
        data = (table.to_json(orient="records", double_precision=15) + "\n").encode()
    else:
        data = csv_text(table).encode()
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()
    return 0
