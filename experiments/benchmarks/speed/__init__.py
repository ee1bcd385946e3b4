"""Timings beside peers: `python -m experiments.benchmarks.speed`."""
