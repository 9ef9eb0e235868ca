"""Benchmarks: protocols, and the rivals that they are run beside."""
