"""Subcommands of `memsweep`. Each has `add_arguments(parser)` and `run(args)`, and imports little until it runs."""
