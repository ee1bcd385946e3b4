"""Per-sample gradient descent on a sparse network."""
