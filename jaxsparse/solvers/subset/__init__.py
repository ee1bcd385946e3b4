"""The parts of `AnnealedDilution`: its data, its gates, its refit and its swaps."""
