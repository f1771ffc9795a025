"""The `memsweep` command. It imports only the subcommand that was asked for, so that help comes at once."""

import argparse
import io
import os
import shlex
import signal
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module, metadata
from types import FrameType

from analysis.errors import InputError
from archs.references import suggest

COMMANDS = {
    "compare": ("sweeps.commands.compare", "Compare memory cores on an environment, with no settings to know"),
    "place": ("sweeps.commands.place", "Train your own core alone, and place it on the leaderboard"),
    "run": ("sweeps.commands.run", "Run a sweep, or resume or extend one"),
    "resume": ("sweeps.commands.resume", "Go on with the sweep in a results folder"),
    "status": ("sweeps.commands.status", "Show how far a sweep has come"),
    "best": ("sweeps.commands.best", "Write a sweep's winners as a space file"),
    "list": ("sweeps.commands.listing", "List the shipped spaces, the cores and the built-in tasks"),
    "report": ("analysis.commands.report", "Write the report of one or more results folders"),
    "export": ("sweeps.commands.export", "Write a table, send runs to a tracker, or write a policy as ONNX"),
    "import": ("analysis.commands.import_logs", "Bring in runs that other tools logged"),
    "evaluate": ("sweeps.commands.evaluate", "Score a saved policy on fresh episodes"),
    "throughput": ("sweeps.commands.throughput", "Measure speed, latency and memory on each device"),
    "reproduce": ("sweeps.commands.reproduce", "Check a published result"),
}
CLEANUP_SECONDS = 5


class Signalled(KeyboardInterrupt):
    """Ctrl-C or SIGTERM. Both unwind the stack, so that a command's cleanup runs."""

    def __init__(self, number: int) -> None:
        self.number = number


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if words and words[0] in COMMANDS:
        return run_command(words[0], words[1:])
    overview = _overview()
    if words and not words[0].startswith("-"):
        overview.error(f"there is no command '{words[0]}'.{suggest(words[0], COMMANDS)}")
    overview.parse_args(words)
    overview.print_help(sys.stderr)
    return 2


def run_command(name: str, arguments: Sequence[str], program: str | None = None) -> int:
    """Run one subcommand and return its exit code. `args.command_line` holds the command as it was typed."""
    module_name, summary = COMMANDS[name]
    program = program or f"memsweep {name}"
    try:
        with _signals_as_exceptions():
            module = import_module(module_name)
            parser = argparse.ArgumentParser(prog=program, description=f"{summary}.")
            module.add_arguments(parser)
            parser.set_defaults(command_line=f"{program} {shlex.join(arguments)}")
            if isinstance(sys.stdout, io.TextIOWrapper):
                sys.stdout.reconfigure(errors="backslashreplace")  # as stderr does with a name that it cannot encode
            exit_code = module.run(parser.parse_args(arguments))
            print(end="", flush=True)
            return exit_code
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt as interrupt:
        return 128 + (interrupt.number if isinstance(interrupt, Signalled) else signal.SIGINT)
    except BrokenPipeError:  # as in `memsweep export DIR | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE


def _overview() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="memsweep",
        usage="memsweep COMMAND [OPTIONS]",
        description="Sweeps and benchmarks for memory architectures in reinforcement learning.\n\ncommands:\n"
        + "\n".join(f"  {name:<12}{summary}" for name, (_, summary) in COMMANDS.items()),
        epilog="`memsweep COMMAND --help` lists a command's options.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    version = next((found.version for found in metadata.distributions(name="memsweep")), "(not installed)")
    parser.add_argument("--version", action="version", version=f"memsweep {version}")
    return parser


@contextmanager
def _signals_as_exceptions() -> Iterator[None]:
    ignored_until = 0.0

    def interrupt(number: int, frame: FrameType | None) -> None:
        nonlocal ignored_until
        if time.monotonic() >= ignored_until:  # an impatient second Ctrl-C must not cut the cleanup short
            ignored_until = time.monotonic() + CLEANUP_SECONDS
            raise Signalled(number)

    previous = {number: signal.signal(number, interrupt) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
