"""PPO compiled by XLA. Importing this package loads and configures TensorFlow."""

from sweeps.engines.fused.devices import configure

configure()
