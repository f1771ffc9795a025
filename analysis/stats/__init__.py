"""Statistics as pure functions of scores, one for each search or seed."""
