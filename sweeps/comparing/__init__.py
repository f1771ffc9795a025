"""`memsweep compare`: from an environment and some minutes to a space, which then runs like any other.

request (what the user asked) -> timing (what a step costs) -> budget (steps, trials and seeds) -> DIR/space.yaml
"""
