"""The training loop, and sweeps of it."""
