"""One file per memory core."""
