"""PPO compiled by XLA. Importing this package loads and configures the backend."""

from archs import compile_cache

compile_cache.enable()

from archs.backend import configure_for_training  # noqa: E402 (the cache must be enabled first)

configure_for_training()
