"""Immutable pytrees and their forward passes."""
