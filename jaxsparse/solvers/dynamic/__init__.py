"""The development rule with a dynamic model's simulation error as its residual."""
