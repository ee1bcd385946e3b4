"""The exported C header."""
