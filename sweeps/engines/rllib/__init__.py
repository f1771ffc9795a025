"""RLlib's PPO, IMPALA and APPO, run in a child process. Only that process loads RLlib."""
