"""Bounds that make a mistaken space fail at once instead of exhausting the machine."""

FILE_BYTES = 1_000_000
NESTING = 20
VALUES = 50_000  # after aliases are expanded
CELLS = 2_000
RUNS = 100_000
MATCHED_SHAPES = 64  # per cell with `params`
USER_FILE_BYTES = 50_000_000
PROBE_SECONDS = 300
