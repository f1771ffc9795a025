"""Measuring training speed, acting latency and memory."""
