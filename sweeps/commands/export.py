"""`memsweep export`: one table of a store as a file, its runs to a tracker, or a saved policy as ONNX."""

import argparse
import os
import sys
from contextlib import nullcontext
from pathlib import Path

from analysis.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dir", type=Path, metavar="DIR", help="a results folder, or with --onnx a policy's folder")
    what = parser.add_mutually_exclusive_group()
    what.add_argument("--table", choices=["runs", "curves", "evaluations", "throughput"], help="default: runs")
    what.add_argument("--to", choices=["wandb", "mlflow"], help="send the runs and the report to this tracker")
    what.add_argument("--onnx", type=Path, metavar="FILE", help="write the policy as a file that onnxruntime can play")
    parser.add_argument("--format", choices=["csv", "json", "parquet"], help="of the table (default: csv)")
    parser.add_argument("--code", type=Path, metavar="DIR", help="allow the policy to run the code in DIR")
    parser.add_argument("--accept-code-change", action="store_true", help="use the policy's files as they are now")


def run(args: argparse.Namespace) -> int:
    if args.format and (args.onnx or args.to):
        raise InputError("--format is for a table. Leave it out.")
    if (args.code or args.accept_code_change) and not args.onnx:
        raise InputError("--code and --accept-code-change are for a policy. Add --onnx FILE, or leave them out.")
    if args.onnx:
        _write_onnx(args)
    elif args.to:
        from sweeps.search.trackers import send_folder

        send_folder(args.dir, args.to)
    else:
        _write_table(args.dir, args.table or "runs", args.format or "csv")
    return 0


def _write_table(folder: Path, name: str, form: str) -> None:
    from analysis.loading import load
    from analysis.text import csv_text

    if form == "parquet" and sys.stdout.isatty():
        raise InputError(f"Parquet is binary. Send it to a file: add `> {name}.parquet`.")
    table = getattr(load(folder, curves=name == "curves"), name)
    table = table.drop(columns=["store", "launch"], errors="ignore")
    table = table.astype({"superseded": int} if name == "runs" else {})
    if form == "parquet":
        mixed = {column: "str" for column in table.columns if table[column].dtype == object}
        data = table.astype(mixed).to_parquet(index=False)
    elif form == "json":
        data = (table.to_json(orient="records", double_precision=15) + "\n").encode()
    else:
        data = csv_text(table).encode()
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def _write_onnx(args: argparse.Namespace) -> None:
    from analysis.files import check_replaceable, write_file
    from archs.quiet import without_backend_logs
    from archs.references import using_code_root
    from sweeps.backends import backend_variables
    from sweeps.space.stored import Vouching, recall_code
    from sweeps.terminal import say

    folder, file = args.dir, args.onnx
    if not (folder / "policy.json").is_file():
        example = next(folder.glob("*/*/policy.json"), None) or next(folder.glob("*/policy.json"), None)
        hint = f", such as {example.parent}" if example else ""
        raise InputError(f"{folder} holds no policy.json. Give a folder from the `policy` column of `runs`{hint}.")
    check_replaceable(file.parent, file.name, [file.name])
    os.environ.update(backend_variables("tensorflow"))  # the converter reads its graphs, and any policy acts on it
    vouching = Vouching(args.code, args.accept_code_change, args.command_line)
    try:
        with without_backend_logs():
            from archs.export import latency, to_onnx
            from archs.policy import code_record, read_policy, saved_references

            references = saved_references(folder)
            code = references and recall_code(f"The policy in {folder}", references, code_record(folder), vouching)
            with using_code_root(code.root()) if code else nullcontext():
                data = to_onnx(policy := read_policy(folder))
    except ValueError as error:
        raise InputError(str(error)) from error
    write_file(file, data)
    say(f"Wrote {file} ({len(data) / 1000:,.0f} kB). In onnxruntime it acts as the policy does.")
    say(f"Its latency is {latency(data) * 1000:.2g} ms for one observation, on one thread.")
    if policy.spec.precision != "float32":
        say(f"The policy trained in {policy.spec.precision}. The file computes in float32, and was checked in that.")
