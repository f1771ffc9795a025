"""`memsweep list`"""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "A space may also name any Gymnasium id, and your own environments and cores."


def run(args: argparse.Namespace) -> int:
    from sweeps import terminal
    from sweeps.envs.tasks import TASKS
    from sweeps.shipped import catalog

    shipped = catalog()
    console = terminal.console()
    console.print(terminal.table(["space", "question", "cost"], shipped.spaces))
    console.print(terminal.table(["core", ""], shipped.cores))
    console.print(
        terminal.table(["task", "memory", ""], [(name, TASKS[name].memory_kind, line) for name, line in shipped.tasks])
    )
    return 0
