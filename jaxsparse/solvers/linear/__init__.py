"""`AnnealedDilution` and its parts: the standardised table, the gates, the refit and the swaps."""
