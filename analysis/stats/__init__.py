"""Statistics as pure functions of per-seed scores."""
