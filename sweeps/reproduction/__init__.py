"""Checking our results against published ones."""
