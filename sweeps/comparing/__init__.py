"""`memsweep compare`: from an environment and some minutes to a space with a screen, which then runs like any other.

request (what the user asked) -> plan (the shapes to screen, and the episodes to evaluate) -> DIR/space.yaml
"""
