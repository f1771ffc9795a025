"""One module per section of the report. Each has `blocks(findings)`, which yields nothing when it has no data."""
