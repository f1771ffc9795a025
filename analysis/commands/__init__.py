"""The `report`, `export` and `import` subcommands. Each loads pandas only once it runs, so that `--help` is quick."""
