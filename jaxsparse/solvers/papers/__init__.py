"""The rules of both papers, as printed."""
