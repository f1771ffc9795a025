"""Environments. Importing this package registers each built-in task with Gymnasium, and does not load TensorFlow."""

import gymnasium

from sweeps.envs.tasks import TASKS

for _name in TASKS:
    gymnasium.register(f"memsweep/{_name}-v0", entry_point="sweeps.envs.tasks:built_in_env", kwargs={"task": _name})
