"""The sweep: planning runs, handing them to Ray Tune, and keeping their results."""
