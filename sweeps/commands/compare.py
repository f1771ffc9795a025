"""`memsweep compare`"""

import argparse
from typing import Any

from sweeps.commands.launching import add_launch_arguments, launch_options, resumable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "It takes 10 minutes by default, and writes its space to DIR/space.yaml. The same command resumes."
    add = parser.add_argument
    add("envs", nargs="+", metavar="ENV", help="a Gymnasium id, a built-in task, or file.py:Name")
    add("--archs", default="lstm,gru,gtrxl", metavar="CORE,CORE", help="the cores, or `all` (default: %(default)s)")
    add("--steps", metavar="N", help="the steps of each run, as in 200k (default: until the curves level off)")
    pairs: dict[str, Any] = {"action": "append", "default": [], "metavar": "KEY=VALUE"}
    add("--env-arg", **pairs, help="an argument of the environment; may be repeated")
    add(
        "--full-state",
        **pairs,
        help="an argument that reveals the hidden state, to train a baseline that sees it; `true` for a built-in task",
    )
    add("--out", metavar="DIR", help="the results folder (default: results/compare-<ENV>)")
    add_launch_arguments(parser)
    parser.set_defaults(minutes=10)


def run(args: argparse.Namespace) -> int:
    def comparison() -> int:
        from sweeps.comparing.compare import compare

        return compare(
            args.envs,
            args.archs,
            steps=args.steps,
            env_args=_read_pairs("--env-arg", args.env_arg),
            full_state=args.full_state == ["true"] or _read_pairs("--full-state", args.full_state),
            out=args.out,
            overrides=args.set,
            command=args.command_line,
            **launch_options(args),
        ).exit_code

    return resumable(comparison, args.command_line)


def _read_pairs(flag: str, pairs: list[str]) -> dict[str, Any]:
    """Each value is read as in a space file."""
    from sweeps.space.problems import Problems
    from sweeps.space.yaml import read_text

    problems, values = Problems(flag), {}
    for pair in pairs:
        key, is_pair, value = pair.partition("=")
        if not key or not is_pair:
            problems.stop((), f"Write KEY=VALUE, as in size=7, not '{pair}'.")
        values[key] = read_text(value, problems, at=(key,), with_lines=False)
    problems.raise_if_any()
    return values
