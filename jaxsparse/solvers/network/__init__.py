"""The default solvers for networks, and the development rule."""
