"""The parts of an exported C header."""
