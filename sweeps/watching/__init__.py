"""Seeing what a saved policy does and remembers, for `memsweep evaluate`: a trace, a video and its dependence."""
