"""Stateless maths that the solvers and the optax transformations share."""
